"""Every failure is answered as {"error": "one line"}, with a status that says whose fault it is."""

from collections.abc import Mapping, Sequence

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from absa_nn import AbsaError
from worker.store.archive.reading import Stopped
from worker.store.archive.search import BadSearch


class BadQuery(AbsaError):
    """The request is well formed, and asks for something that cannot be answered."""


def error_response(status: int, reason: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": reason}, status, headers)


def explain(message: str, location: Sequence[object]) -> str:
    """What pydantic found, in a line."""
    reason = message.removeprefix("Value error, ")
    return f"{location[0]}: {reason}" if location else reason


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        source, *location = first["loc"]
        name = next((part for part in location if isinstance(part, str)), source)
        if first["type"] == "extra_forbidden":
            return error_response(422, f"unknown parameter {name!r}")
        if first["type"] == "json_invalid" or (not location and source == "body"):
            return error_response(422, "the body should be a JSON object, sent as application/json")
        return error_response(422, explain(first["msg"], [name] if location else []))

    @app.exception_handler(BadSearch)
    async def bad_search(_: Request, error: BadSearch) -> JSONResponse:
        return JSONResponse({"error": str(error), "position": error.position}, 422)

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        return error_response(error.status_code, error.detail, error.headers)

    @app.exception_handler(AbsaError)
    async def failed(_: Request, error: AbsaError) -> JSONResponse:
        return error_response(422 if isinstance(error, BadQuery | Stopped) else 503, str(error))
