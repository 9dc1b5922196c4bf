"""What absa's commands ask of the archive while this server has its folder. Not part of the API."""

from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse

from worker.store.archive.backup import back_up
from worker.store.archive.lookup import keys_by_author
from worker.store.archive.progress import status

router = APIRouter(prefix="/archive", include_in_schema=False)


@router.get("/status")
def archive_status(request: Request) -> dict[str, Any]:
    return status(request.state.archive)


@router.get("/keys")
def archive_keys(request: Request, author: str) -> list[str]:
    return keys_by_author(request.state.archive, author)


@router.get("/backup")
def archive_backup(request: Request) -> StreamingResponse:
    request.state.archive.state()  # a fault is still an error's status
    return StreamingResponse(back_up(request.state.archive), media_type="application/gzip")
