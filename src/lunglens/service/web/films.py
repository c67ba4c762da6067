"""The routes of stored films and their labels."""

import sqlite3
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from lunglens.errors import LunglensError
from lunglens.service.logs import audit
from lunglens.service.pictures import Layers, film_picture
from lunglens.service.store import labels
from lunglens.service.web import explaining
from lunglens.service.web.context import Client, Context, Id, Shared
from lunglens.service.web.explaining import Question

router = APIRouter(prefix="/v1", tags=["Stored films"])


class Label(BaseModel):
    label: str | None


def _stored(context: Shared, film: Id) -> sqlite3.Row:
    if (row := context.store.row("SELECT * FROM films WHERE id = ?", film)) is None:
        raise HTTPException(404, "there is no such film; it may have been deleted")
    return row


Stored = Annotated[sqlite3.Row, Depends(_stored)]


@router.get("/films/{film}/picture", response_class=Response)
async def picture(context: Shared, client: Client, stored: Stored) -> Response:
    """Give the film as an 8-bit grey PNG. The view is logged."""
    with context.viewing.place():
        content = await context.viewing.run(film_picture, context.store.path(stored["file"]))
    audit.info("film %d of study %d viewed by %s", stored["id"], stored["study"], client)
    return Response(content, media_type="image/png")


@router.get("/films/{film}/layers", response_model=Layers | None)
async def layers(stored: Stored) -> Response:
    """Give the lung outlines and the opacity map, as they were when the film was read."""
    return Response(stored["layers"] or "null", media_type="application/json")


@router.get("/films/{film}/explanation")
async def explanation(
    context: Shared, client: Client, stored: Stored, question: Annotated[Question, Query()]
) -> Response:
    """Do what /v1/explain does, for a stored film. The view is logged."""
    audit.info("film %d of study %d explained to %s", stored["id"], stored["study"], client)
    with context.viewing.place():
        path = context.store.path(stored["file"])
        return await explaining.answer(context, context.viewing, path, stored["source"], question)


@router.put("/films/{film}/label")
def set_label(context: Shared, client: Client, stored: Stored, choice: Label) -> Label:
    """Confirm a label, the model's or another. `null` takes it back."""
    classes = context.model.spec.classes
    if choice.label is not None:
        if choice.label not in classes:
            raise LunglensError(f"the label must be one of {', '.join(classes)}")
        if stored["status"] != "ok" or stored["replaced"]:
            raise HTTPException(409, "only a film that was read, and not replaced, takes a label")
    labels.set_label(context.store, stored["id"], choice.label)
    audit.info("film %d of study %d labelled by %s", stored["id"], stored["study"], client)
    return choice


@router.get("/labels.zip", response_class=Response)
def labels_with_films(context: Shared, client: Client) -> Response:
    """Give the confirmed labels with their films, as a data set to unpack anywhere."""
    content = labels.archive(context.store, _exported(context, client))
    return StreamingResponse(content, 200, _download("labels.zip"), "application/zip")


@router.get("/labels.csv", response_class=Response)
def labels_in_place(context: Shared, client: Client) -> Response:
    """Give the confirmed labels as a manifest of the files in the data folder."""
    films = _exported(context, client)
    content = labels.manifest(films, lambda film: str(context.store.path(film["file"])))
    return Response(content, 200, _download("labels.csv"), "text/csv")


def _exported(context: Context, client: str) -> list[sqlite3.Row]:
    if not (films := labels.confirmed(context.store)):
        raise HTTPException(404, "no label has been confirmed yet")
    audit.info("%d labelled films exported by %s", len(films), client)
    return films


def _download(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
