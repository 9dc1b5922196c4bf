"""Text in, opinions out: normalising, segmenting, networks and model folders."""

from typing import TYPE_CHECKING, Any

from absa_nn.errors import AbsaError
from absa_nn.results import Mention, Opinion, Result

if TYPE_CHECKING:
    from absa_nn.analyzer import Analyzer

__all__ = ["AbsaError", "Analyzer", "Mention", "Opinion", "Result"]


def __getattr__(name: str) -> Any:
    # Importing torch takes a second, and `absa --help` or `absa report` should not pay for it.
    if name == "Analyzer":
        from absa_nn.analyzer import Analyzer

        return Analyzer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
