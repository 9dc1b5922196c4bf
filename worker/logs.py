"""The log of a running service, as text or JSON, with no post's text and no secret in it.

Our own messages are written with that in mind. A library's arguments, and any exception's message but an
AbsaError's, may quote what was being handled, so they are left out.
"""

import contextlib
import json
import logging
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from absa_nn import AbsaError

log = logging.getLogger(__name__)

OWN_PACKAGES = ("worker", "absa_nn")
QUOTATION = re.compile(r"""((?<!\w)b?['"]|\n).*""", re.DOTALL)


def without_quotation(text: str) -> str:
    """Up to its first quoted value or line break."""
    return QUOTATION.sub("...", text)


def describe(fault: Exception) -> str:
    """Its type and where it was raised. Its own words may quote a post, which must stay out of the log."""
    frame = traceback.extract_tb(fault.__traceback__)[-1]
    return f"{type(fault).__name__} at {frame.filename}:{frame.lineno} in {frame.name}"


def message_of(record: logging.LogRecord) -> str:
    if record.name.partition(".")[0] in OWN_PACKAGES:
        return record.getMessage()
    template = record.msg if isinstance(record.msg, str) else type(record.msg).__name__
    return f"{without_quotation(template)} ({record.filename}:{record.lineno})"


def traceback_of(record: logging.LogRecord) -> str:
    chain: list[BaseException] = []
    error = record.exc_info[1] if record.exc_info else None
    while error and error not in chain:
        chain.append(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return "\n".join(
        f"Traceback:\n{''.join(traceback.format_tb(error.__traceback__))}{type(error).__name__}"
        + (f": {error}" if isinstance(error, AbsaError) else "")
        for error in reversed(chain)
    )


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = f"{self.formatTime(record)} {record.levelname} {message_of(record)}"
        return f"{line}\n{traceback_of(record)}".rstrip()


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": message_of(record),
            "exception": traceback_of(record),
        }
        return json.dumps({name: value for name, value in fields.items() if value})


def start_log(log_format: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if log_format == "json" else TextFormatter())
    handler.setLevel(level.upper())
    logging.basicConfig(handlers=[handler], force=True)  # libraries stay at the root's level, warnings
    for name in OWN_PACKAGES:
        logging.getLogger(name).setLevel(logging.INFO)
    logging.raiseExceptions = False  # or a message that cannot be formatted is printed with its arguments
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: log.critical("Crashed", exc_info=error)
    threading.excepthook = sys.unraisablehook = log_unhandled


def log_unhandled(hook_args: Any) -> None:
    log.error("An exception was not handled", exc_info=hook_args.exc_value)


@contextlib.contextmanager
def service_log() -> Iterator[None]:
    """Around a service's whole life, so that a wrong setting or a fatal error is logged as JSON too."""
    start_log(os.environ.get("ABSA_LOG_FORMAT", "text"), "info")
    try:
        yield
    except AbsaError as error:
        if not is_json():
            raise
        log.critical("%s", error)
        sys.exit(1)


def is_json() -> bool:
    return any(isinstance(handler.formatter, JsonFormatter) for handler in logging.root.handlers)
