"""Reading an uploaded film into memory. FastAPI's own way would spool it to disk."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException, Request
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from lunglens.service.web.lanes import overloaded

MOST_HELD = 10**9  # bytes of all uploads together
STALL_SECONDS = 30
HOW = "send the film as multipart/form-data, in the field `file`"

_FORM = {
    "type": "object",
    "required": ["file"],
    "properties": {"file": {"type": "string", "format": "binary"}},
}
IN_OPENAPI: dict[str, Any] = {
    "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}},
    "responses": {
        "413": {"description": "The upload is over the size limit."},
        "503": {"description": "Overload. Retry-After gives the seconds to wait."},
    },
}


@dataclass(frozen=True, slots=True)
class Upload:
    name: str
    content: bytes
    fields: dict[str, str]


class _InMemory(MultiPartParser):
    spool_max_size = 0  # never


class Uploads:
    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[Upload]:
        """Give the upload, which counts against the memory for uploads until the block ends."""
        size = 0

        async def pieces() -> AsyncGenerator[bytes, None]:
            nonlocal size
            stream = request.stream()
            while True:
                async with asyncio.timeout(STALL_SECONDS):
                    if (piece := await anext(stream, None)) is None:
                        return
                size, self._held = size + len(piece), self._held + len(piece)
                if self._held > max(MOST_HELD, size):
                    raise overloaded()
                yield piece

        try:
            yield await _parse(request, pieces())
        finally:
            self._held -= size


async def _parse(request: Request, pieces: AsyncGenerator[bytes, None]) -> Upload:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(422, HOW)
    try:
        form = await _InMemory(request.headers, pieces, max_files=1, max_fields=16).parse()
    except (MultiPartException, FormParserError) as error:
        raise HTTPException(400, f"{str(error).rstrip('.')}; {HOW}, one a request") from None
    except TimeoutError:
        raise HTTPException(408, f"the upload stalled for {STALL_SECONDS} s") from None
    if not isinstance(file := form.get("file"), UploadFile):
        raise HTTPException(422, HOW)
    with file.file as content:
        fields = {name: value for name, value in form.items() if isinstance(value, str)}
        return Upload(file.filename or "", content.read(), fields)
