"""Every failure is answered as {"error": "one line"}, with a status that says whose fault it is."""

from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from absa_nn import AbsaError


class BadQuery(AbsaError):
    """The request is well formed, and asks for something that cannot be answered."""


def refusal(status: int, reason: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": reason}, status, headers)


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        fault = error.errors()[0]
        source, *place = fault["loc"]
        name = next((part for part in place if isinstance(part, str)), source)
        if fault["type"] == "extra_forbidden":
            return refusal(422, f"unknown parameter {name!r}")
        if fault["type"] == "json_invalid" or (not place and source == "body"):
            return refusal(422, "the body should be a JSON object, sent as application/json")
        reason = fault["msg"].removeprefix("Value error, ")
        return refusal(422, f"{name}: {reason}" if place else reason)

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        return refusal(error.status_code, error.detail, error.headers)

    @app.exception_handler(AbsaError)
    async def failed(_: Request, error: AbsaError) -> JSONResponse:
        return refusal(422 if isinstance(error, BadQuery) else 503, str(error))
