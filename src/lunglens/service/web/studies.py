"""The routes of the worklist."""

from pathlib import PurePosixPath
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field

from lunglens.images.folders import is_clutter
from lunglens.service.logs import audit
from lunglens.service.store import deletion, worklist
from lunglens.service.store.intake import Receipt, receive
from lunglens.service.web.context import LARGEST_ID, Client, Id, Shared, as_json
from lunglens.service.web.uploads import IN_OPENAPI

router = APIRouter(prefix="/v1", tags=["The worklist"])

NO_STUDY = "there is no such study; it may have been deleted"


class Retention(BaseModel):
    days: int = Field(ge=0, le=36_500, description="After a study's latest film; 0 for no limit.")


@router.get("/studies", response_model=worklist.Page)
def list_studies(
    context: Shared,
    search: Annotated[str, Query(max_length=200, description="Name, ID, accession, date.")] = "",
    group: worklist.Group | None = None,
    unconfirmed: bool = False,
    after: Annotated[int, Query(ge=0, le=LARGEST_ID, description="The last page's `next`.")] = 0,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> Response:
    """List positives, then uncertain and unread studies, then negatives; each newest first."""
    return as_json(worklist.page(context.store, search, group, unconfirmed, after, limit))


@router.post("/studies", status_code=202, openapi_extra=IN_OPENAPI)
async def add_film(request: Request, context: Shared) -> Receipt:
    """Store a film, to be read in the background. Its result is not sent to the PACS."""
    with context.viewing.place():
        async with context.uploads.read(request) as upload:
            path = PurePosixPath(upload.name)
            if "__MACOSX" in path.parts or is_clutter(path.name, is_folder=False):
                return Receipt("skipped")
            return await context.viewing.run(receive, context.store, upload.content, upload.name)


@router.get("/studies/{study}", response_model=worklist.OpenStudy)
def open_study(context: Shared, client: Client, study: Id) -> Response:
    """Give a study with all its films. The view is logged."""
    if (found := worklist.open_study(context.store, study)) is None:
        raise HTTPException(404, NO_STUDY)
    audit.info("study %d viewed by %s", study, client)
    return as_json(found)


@router.delete("/studies/{study}", status_code=204)
def delete_study(context: Shared, client: Client, study: Id) -> None:
    """Delete a study with its films, labels and unsent results."""
    if not deletion.delete_study(context.store, study, client):
        raise HTTPException(404, NO_STUDY)


@router.get("/retention")
def get_retention(context: Shared) -> Retention:
    """Say how long studies are kept."""
    return Retention(days=deletion.retention_days(context.store))


@router.put("/retention")
def set_retention(context: Shared, client: Client, retention: Retention) -> Retention:
    """Set how long studies are kept. Older ones are deleted at once."""
    deletion.set_retention(context.store, retention.days, client)
    return retention
