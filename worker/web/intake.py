"""The routes by which posts come in: `POST /posts` for programs, and the page's uploads."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache
from pathlib import PurePosixPath
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import ClientDisconnect

from absa_nn import AbsaError
from training.domains import stored_aspects
from worker.ingest.feeds.documents import parse
from worker.ingest.feeds.errors import InvalidMessage, wrong_type
from worker.ingest.feeds.post import Post
from worker.ingest.files.options import FileOptions, checked_encoding
from worker.ingest.files.preview import preview
from worker.ingest.files.reader import Row
from worker.ingest.files.sending import MessageMaker, check_size
from worker.ingest.files.values import encode_post
from worker.kafka.messages import FRAMING_BYTES, KeyValue
from worker.sections import FORMAT_NAMES, InputSettings
from worker.settings import Settings
from worker.web import api
from worker.web.errors import BadQuery
from worker.web.guard import require_editor
from worker.web.producers import Producers
from worker.web.uploads import MAX_STARTS, Upload, Uploads

log = logging.getLogger(__name__)

MAX_POSTS, MAX_POSTS_BYTES = 10_000, 16 * 2**20
MAX_FILE_BYTES = 2**30
FAULTS_LISTED = 100
OWN_BODY_LIMIT = (f"{api.PREFIX}/posts", f"{api.PREFIX}/uploads")

Faults = dict[int, InvalidMessage]  # by the post's index

EDITOR = [Depends(require_editor)]
POSTS_BODY = {
    "required": True,
    "content": {
        "application/json": {"schema": {"type": "array", "items": {"type": "object"}, "maxItems": MAX_POSTS}}
    },
}
router = APIRouter(prefix=api.PREFIX, dependencies=api.router.dependencies, responses=api.router.responses)


async def get_uploads(request: Request) -> Uploads:
    uploads: Uploads = request.state.uploads
    return uploads


UploadsDep = Annotated[Uploads, Depends(get_uploads)]


class Target(BaseModel):
    model_config = ConfigDict(extra="forbid")

    topic: str = Field(max_length=249, description="One of the settings' inputs")

    def source(self, settings: Settings) -> InputSettings:
        try:
            return settings.input_of(self.topic)
        except AbsaError as error:
            raise BadQuery(f"topic: {error}") from None


class Accepted(BaseModel):
    accepted: int


class ImportOptions(Target):
    """As the options of `absa send`."""

    fields: dict[str, str] = Field(default_factory=dict)
    attributes: dict[str, str] = Field(default_factory=dict)
    entity: str | None = None
    domain: str | None = None
    format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    day_first: bool | None = None
    tz: str | None = None

    def of(self, upload: Upload, settings: Settings) -> FileOptions:
        if upload.state not in ("ready", "failed"):
            raise HTTPException(409, "this file is imported already, or being imported")
        if self.domain and (known := domains_of(settings)) and self.domain not in known:
            raise BadQuery(f"domain: choose from {', '.join(known)}")
        try:
            encoding = self.encoding and checked_encoding(self.encoding)
        except AbsaError as error:
            raise BadQuery(str(error)) from None
        return FileOptions(upload.file, encoding=encoding, **self.model_dump(exclude={"topic", "encoding"}))


def aspects_of(settings: Settings) -> dict[str, list[str]]:
    """By domain. Empty if the model is on the workers' machines alone."""
    with suppress(OSError, AbsaError):
        return stored_aspects(settings.model)
    return {}


def domains_of(settings: Settings) -> list[str]:
    return list(aspects_of(settings))


async def body_of(request: Request, media_type: str, limit: int) -> AsyncIterator[bytes]:
    """No form has these types, and another site's script may not send them unasked."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != media_type:
        raise HTTPException(415, f"send the body as Content-Type: {media_type}")
    too_large = HTTPException(413, f"the body is over the limit of {limit >> 20:,} MiB: send it in parts")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    try:
        async for chunk in request.stream():
            if (limit := limit - len(chunk)) < 0:
                raise too_large
            yield chunk
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None


@router.post(
    "/posts",
    status_code=202,
    response_model=Accepted,
    dependencies=EDITOR,
    openapi_extra={"requestBody": POSTS_BODY},
)
async def add_posts(target: Annotated[Target, Query()], request: Request, uploads: UploadsDep) -> Any:
    """Publish up to 10,000 posts of the `json` format, in 16 MiB. Answers once Kafka has them all.

    If one is bad, none is sent, and `faults` lists each by its index. A post with an id may be sent again.
    With `serve.token` set, this needs `serve.editor_token`.
    """
    settings, source = uploads.settings, target.source(uploads.settings)
    if not source.is_plain or source.html:
        raise BadQuery(f"topic: {source.topic} is not read as plain json posts: choose another")
    body = b"".join([chunk async for chunk in body_of(request, "application/json", MAX_POSTS_BYTES)])

    messages, faults = await asyncio.to_thread(lambda: messages_of(parse_posts(body), source.topic, settings))
    if messages and not faults:
        producers: Producers = request.state.producers
        async with producers.lend(source.topic) as (producer, limit):
            if not (faults := size_faults(messages, limit)):  # the topic's limit may be under the settings'
                await producer.publish(source.topic, messages)
    if not faults:
        return JSONResponse({"accepted": len(messages)}, 202)
    listed = [{"index": index, "reason": str(why)} for index, why in faults.items()][:FAULTS_LISTED]
    first = "the post at index {index}: {reason}".format(**listed[0])
    return JSONResponse(
        {"error": f"{first}. Bad posts: {len(faults):,}; none was sent", "faults": listed}, 422
    )


def parse_posts(body: bytes) -> list[Any]:
    try:
        posts = parse(body)
    except InvalidMessage as error:
        raise BadQuery(f"the body is {error}") from None
    if type(posts) is not list:
        raise BadQuery('the body should be a JSON array of posts, such as [{"text": "Great pasta."}]')
    if len(posts) > MAX_POSTS:
        raise HTTPException(413, f"there are {len(posts):,} posts, over the limit of {MAX_POSTS:,}")
    return posts


def messages_of(posts: list[Any], topic: str, settings: Settings) -> tuple[list[KeyValue], Faults]:
    """One for each good post, and what would make a dead letter of each other."""
    maker = MessageMaker(settings, FileOptions(None), topic, None)
    limit, domains = settings.kafka.max_message_bytes - FRAMING_BYTES, cache(lambda: domains_of(settings))
    messages, faults = [], {}
    for index, post in enumerate(posts):
        try:
            if type(post) is not dict:
                raise wrong_type("a post", post, "a JSON object")
            row = Row(None, encode_post(post), index)
            [item] = maker.feed.read(row.value)
            if isinstance(item, Post) and item.domain and domains() and item.domain not in domains():
                raise InvalidMessage(f"unknown domain {item.domain!r}: use {', '.join(domains())}")
            [message] = maker.messages(row, [item])
            check_size(message, limit)
            messages.append(message)
        except InvalidMessage as error:
            faults[index] = error
    return messages, faults


def size_faults(messages: list[KeyValue], limit: int) -> Faults:
    faults = {}
    for index, message in enumerate(messages):
        try:
            check_size(message, limit)
        except InvalidMessage as error:
            faults[index] = error
    return faults


@router.get("/uploads", include_in_schema=False)
def upload_choices(request: Request, uploads: UploadsDep) -> dict[str, Any]:
    settings = uploads.settings
    inputs = sorted(settings.inputs, key=lambda source: not source.is_plain)
    return {
        "refusal": request.state.guard.why_not_editor(request),
        "has_editor_token": settings.serve.editor_token is not None,
        "topics": [{"name": source.topic, "domain": source.domain} for source in inputs],
        "domains": domains_of(settings),
        "formats": FORMAT_NAMES,
        "max_bytes": MAX_FILE_BYTES,
    }


@router.post("/uploads", dependencies=EDITOR, include_in_schema=False)
async def add_upload(name: str, request: Request, uploads: UploadsDep) -> dict[str, str]:
    if PurePosixPath(name).name != name or name in ("", "..") or "\0" in name or len(name.encode()) > 255:
        raise BadQuery("name: should be a file's name, of up to 255 bytes")
    return {"id": await uploads.receive(name, body_of(request, "application/octet-stream", MAX_FILE_BYTES))}


@router.post("/uploads/{key}/preview", dependencies=EDITOR, include_in_schema=False)
async def preview_upload(key: str, given: ImportOptions, uploads: UploadsDep) -> dict[str, Any]:
    upload, settings = uploads.find(key), uploads.settings
    options, source = given.of(upload, settings), given.source(settings)
    found = await uploads.run(lambda: preview(options, settings.limits, source))
    return found | {"error": found["error"] and upload.explain(found["error"])}


@router.post("/uploads/{key}/import", dependencies=EDITOR, include_in_schema=False)
async def import_upload(key: str, given: ImportOptions, uploads: UploadsDep) -> dict[str, Any]:
    return start_import(key, given, uploads).progress()


def start_import(key: str, given: ImportOptions, uploads: Uploads) -> Upload:
    upload, settings = uploads.find(key), uploads.settings
    uploads.start_import(key, given.of(upload, settings), given.source(settings).topic, given.model_dump())
    return upload


def resume_imports(uploads: Uploads) -> None:
    """From the first row, since a post that is sent again counts once."""
    for job, upload in uploads.cut_short():
        try:
            if job.starts >= MAX_STARTS:
                raise AbsaError(f"the server stopped {job.starts} times during it")
            start_import(job.key, ImportOptions(**job.options), uploads)
            log.info("Importing %r again, since that was cut short", job.name)
        except (AbsaError, ValidationError) as fault:  # the settings may have changed
            upload.error = upload.explain(fault)
            upload.end()
            log.error("The import of %r was cut short, and cannot go on: %s", job.name, upload.error)


@router.get("/uploads/{key}", dependencies=EDITOR, include_in_schema=False)
async def upload_progress(key: str, uploads: UploadsDep) -> dict[str, Any]:
    return uploads.find(key).progress()


@router.delete("/uploads/{key}", dependencies=EDITOR, include_in_schema=False)
async def drop_upload(key: str, uploads: UploadsDep) -> dict[str, Any]:
    """Also stops its import."""
    uploads.drop(key)
    return {}
