"""What the routes share."""

from dataclasses import dataclass, field
from typing import Annotated

import msgspec
from fastapi import Depends, Path, Request, Response

from lunglens.model.model import Model
from lunglens.parallel import MOST_THREADS, cores
from lunglens.service.metrics import Metrics
from lunglens.service.settings import Settings
from lunglens.service.store.folder import Store
from lunglens.service.web.lanes import Lane
from lunglens.service.web.uploads import Uploads

THREADS = min(cores() * 3 // 2, MOST_THREADS)  # as `stream_map` takes
LARGEST_ID = 2**62


@dataclass(frozen=True, slots=True)
class Context:
    settings: Settings
    store: Store
    model: Model
    metrics: Metrics
    uploads: Uploads = field(default_factory=Uploads)
    predicting: Lane = field(default_factory=lambda: Lane(THREADS, 64))
    viewing: Lane = field(default_factory=lambda: Lane(THREADS, 32))
    sampling: Lane = field(default_factory=lambda: Lane(1, 4, is_slow=True))


# Both are async only so that FastAPI calls them without a thread.
async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


async def _client(request: Request) -> str:
    return request.client.host if request.client else "unknown"


Shared = Annotated[Context, Depends(_context)]
Client = Annotated[str, Depends(_client)]
Id = Annotated[int, Path(ge=1, le=LARGEST_ID)]


def as_json(value: object) -> Response:
    """Answer without FastAPI's second validation of what we made ourselves."""
    return Response(msgspec.json.encode(value), media_type="application/json")
