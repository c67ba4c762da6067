"""Explaining a film, whether uploaded or stored."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from lunglens.errors import LunglensError
from lunglens.explain import Explanation, explain
from lunglens.explain.methods import SAMPLES, check_request
from lunglens.images.decoders import decode
from lunglens.reports.overlays import tint
from lunglens.reports.png import encode_png
from lunglens.service.pictures import SHOWN_SIDE, Heat
from lunglens.service.web.context import Context, as_json
from lunglens.service.web.lanes import Lane

MOST_SAMPLES = 4096
QUICK_METHODS = ("gradcam", "gradcam++", "attention")  # the others run the network many times


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    method: str = Field("gradcam", description="One of those that /v1/model lists.")
    target: str | None = Field(None, description="The class to explain; else the label given.")
    samples: int = Field(SAMPLES, ge=2, le=MOST_SAMPLES)
    seed: int = Field(0, ge=0)
    format: Literal["json", "png"] = "json"


@dataclass(frozen=True, slots=True)
class Explained:
    method: str
    target: str | None
    heat: Heat


async def answer(
    context: Context, lane: Lane, film: bytes | Path, name: str, question: Question
) -> Response:
    """Give the record with its `explanation`, or the map drawn on the film."""
    model, method = context.model, question.method.replace(" ", "+")  # as a URL spells gradcam++
    check_request(model, method, question.target, question.samples)
    reading = await lane.run(model.read, film)
    record = replace(reading.prediction, source=name)
    if reading.examination is None:
        if question.format == "png":
            raise LunglensError(record.reason)
        return as_json(record.to_dict() | {"explanation": None})
    job = (model, reading.examination, method, question.target, question.samples, question.seed)
    if method in QUICK_METHODS:
        found = await lane.run(explain, *job)
    else:
        with context.sampling.place():
            found = await context.sampling.run(explain, *job)
    if question.format == "png":
        return Response(await lane.run(_drawn, film, found), media_type="image/png")
    heat = Heat.from_map(found.heat, found.frame)
    explained = Explained(found.method, question.target or record.label, heat)
    return as_json(record.to_dict() | {"explanation": explained})


def _drawn(film: bytes | Path, found: Explanation) -> bytes:
    shown = decode(film, SHOWN_SIDE).image
    return encode_png(tint(shown, found.on_film(shown.size)))
