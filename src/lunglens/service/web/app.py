"""Putting the routes together."""

import mimetypes
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp

from lunglens.errors import LunglensError
from lunglens.model.prediction import NOTICE
from lunglens.service.store.folder import StorageError
from lunglens.service.web import films, predictions, studies
from lunglens.service.web.context import Context
from lunglens.service.web.guard import PUBLIC, VIEWER_FILES, Guard

VIEWER = Path(__file__).parents[1] / "viewer"


def make_app(context: Context, token: str, is_working: Callable[[], bool]) -> ASGIApp:
    # FastAPI's own documentation pages load from a CDN.
    app = FastAPI(
        title="lunglens",
        version=version("lunglens"),
        description=NOTICE,
        docs_url=None,
        redoc_url=None,
    )
    app.state.context = context
    app.add_exception_handler(LunglensError, _refuse)
    for module in (predictions, studies, films):
        app.include_router(module.router)
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    app.mount(VIEWER_FILES.rstrip("/"), StaticFiles(directory=VIEWER))

    @app.get("/", include_in_schema=False)
    async def viewer() -> Response:
        return FileResponse(VIEWER / "index.html")

    @app.get("/healthz", tags=["Monitoring"])
    async def health() -> dict[str, str]:
        """Answer 200 while the model is loaded and the background work runs."""
        if not is_working():
            raise HTTPException(503, "the background work has stopped; restart the service")
        return {"status": "ok"}

    @app.get("/metrics", tags=["Monitoring"], response_class=Response)
    def metrics() -> Response:
        """Give Prometheus' text format."""
        return Response(generate_latest(context.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    _describe_sign_in(app)
    return Guard(app, context.settings, token, context.metrics)


async def _refuse(_: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 507 if isinstance(error, StorageError) else 422)


def _describe_sign_in(app: FastAPI) -> None:
    """The guard checks the token, so FastAPI does not know of it."""
    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path in schema["paths"].keys() - PUBLIC:
        for operation in schema["paths"][path].values():
            operation["security"] = [{"token": []}]
