"""The routes that store nothing."""

from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from lunglens.explain import methods_of
from lunglens.model.prediction import NOTICE, ModelId, Prediction
from lunglens.model.wording import caution
from lunglens.service.web import explaining
from lunglens.service.web.context import Shared, as_json
from lunglens.service.web.explaining import Question
from lunglens.service.web.uploads import IN_OPENAPI

router = APIRouter(prefix="/v1", tags=["Films, stored nowhere"])


@dataclass(frozen=True, slots=True)
class About:
    model: ModelId
    classes: tuple[str, ...]
    caution: str | None
    methods: tuple[str, ...]
    threshold: float
    uncertain_band: tuple[float, float]
    prevalence: float
    max_upload_bytes: int
    notice: str


@router.post("/predict", response_model=Prediction, openapi_extra=IN_OPENAPI)
async def predict(request: Request, context: Shared) -> Response:
    """Give the record that `lunglens predict` gives. A bad film gives one too, with a reason."""
    with context.predicting.place():
        async with context.uploads.read(request) as upload:
            record = await context.predicting.run(context.model.predict, upload.content)
    context.metrics.count(record)
    return as_json(replace(record, source=upload.name))


@router.post("/explain", openapi_extra=IN_OPENAPI)
async def explain(
    request: Request, context: Shared, question: Annotated[Question, Query()]
) -> Response:
    """Give the record with an `explanation`, or a picture. Form fields serve as parameters too."""
    with context.predicting.place():
        async with context.uploads.read(request) as upload:
            try:
                question = Question.model_validate(question.model_dump() | upload.fields)
            except ValidationError as error:
                raise RequestValidationError(error.errors()) from None
            lane = context.predicting
            return await explaining.answer(context, lane, upload.content, upload.name, question)


@router.get("/model")
async def model(context: Shared) -> About:
    """Describe the model and what it offers."""
    served, calibration = context.model, context.model.spec.calibration
    return About(
        model=served.id,
        classes=served.spec.classes,
        caution=caution(served.spec.classes),
        methods=methods_of(served),
        threshold=calibration.threshold,
        uncertain_band=calibration.uncertain_band,
        prevalence=calibration.prevalence,
        max_upload_bytes=context.settings.max_upload,
        notice=NOTICE,
    )
