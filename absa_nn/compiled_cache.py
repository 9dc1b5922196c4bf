"""Where compiled loops are kept, and the code that `absa_nn.precompile` left in NUMBA_CACHE_DIR.

Numba by itself reads only a folder that it can write to, and only code that was made on the very same CPU.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from llvmlite import binding
from numba.core import caching, config

MARKER = "precompiled"  # a file in that folder
# LLVM's names, best first, each with the features that it needs.
_AVX2 = "avx avx2 bmi bmi2 f16c fma lzcnt movbe"
CPU_LEVELS = {
    "x86-64-v4": f"{_AVX2} avx512bw avx512cd avx512dq avx512f avx512vl",
    "x86-64-v3": _AVX2,
    "generic": "",
}


def variables_for(level: str) -> dict[str, str]:
    """LLVM would use only half of each AVX-512 register."""
    return {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": "-prefer-256-bit" * (level == "x86-64-v4")}


def use_precompiled() -> bool:
    """If there is any, compile for the best level that this CPU has. Call it before Numba compiles."""
    if not ((folder := os.environ.get("NUMBA_CACHE_DIR")) and Path(folder, MARKER).exists()):
        return False
    features = binding.get_host_cpu_features()
    level = next(name for name, needs in CPU_LEVELS.items() if all(map(features.get, needs.split())))
    os.environ.update(variables_for(level) | dict(os.environ))
    config.reload_config()
    return True


@cache
def _sources_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


class Cache(caching.FunctionCache):
    """Numba notices an edit of a loop's own file only, and loops hold constants and code of other files."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._cache_file._source_stamp = self._cache_file._source_stamp, _sources_digest()


class _Locator(caching.UserProvidedCacheLocator):
    def ensure_cache_path(self) -> None:
        with suppress(OSError):
            super().ensure_cache_path()  # type: ignore[no-untyped-call]


class _Files(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012


class Precompiled(Cache):
    _impl_class = _Files  # type: ignore[assignment]

    def save_overload(self, signature: object, code: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, code)  # type: ignore[no-untyped-call]
