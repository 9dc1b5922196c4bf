"""Loops that take NumPy or torch many passes. Numba compiles each at its first call, and keeps it on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

from absa_nn.compiled_cache import Cache, Precompiled, use_precompiled

Function = TypeVar("Function", bound=Callable[..., object])

LOOPS: list[Any] = []  # Numba's dispatchers
_IS_PRECOMPILED = use_precompiled()


def compiled(function: Function) -> Function:
    """Indices are not checked."""
    return _compile(function, fastmath=False)


def vectorised(function: Function) -> Function:
    """For finite floats. The compiler picks the order of a sum, which is then the same in every call."""
    return _compile(function, fastmath=True)


def _compile(function: Function, fastmath: bool) -> Function:
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", fastmath=fastmath)
    LOOPS.append(dispatcher)
    if _IS_PRECOMPILED:
        dispatcher._cache = Precompiled(function)
    else:
        with suppress(RuntimeError):  # no folder can be written to, so each start compiles
            dispatcher._cache = Cache(function)
    return cast(Function, dispatcher)
