"""What every request passes before any of its body is read."""

import secrets
import time
from urllib.parse import urlsplit

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lunglens.service.logs import log_fault
from lunglens.service.metrics import Metrics
from lunglens.service.settings import Settings, is_loopback
from lunglens.service.web.lanes import overloaded

# Any path that is not listed needs the token.
PUBLIC = {"/", "/healthz", "/openapi.json"}
VIEWER_FILES = "/viewer/"
STORING_NOTHING = {"/v1/predict", "/v1/explain", "/v1/model", "/metrics"}
MOST_REQUESTS = 256

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = [
    (b"content-security-policy", POLICY.encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, token: str, metrics: Metrics) -> None:
        self._app, self._settings, self._token, self._metrics = app, settings, token, metrics
        is_open = not (settings.is_exposed or settings.token)
        self._open_paths = PUBLIC | STORING_NOTHING if is_open else PUBLIC
        self._running = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status, size = time.perf_counter(), 0, 0

        async def receive_within_limit() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            self._check_size(size)
            return message

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *HEADERS]
            await send(message)

        self._running += 1
        try:
            self._check(scope["path"], Headers(scope=scope))
            await self._app(scope, receive_within_limit, send_with_headers)
        except HTTPException as refusal:
            answer = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await answer(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:  # noqa: BLE001 (answered with 500; uvicorn would quote it)
            log_fault("A request", error)
        finally:
            self._running -= 1
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - start)

    def _check(self, path: str, headers: Headers) -> None:
        host = headers.get("host", "")
        # A page can point a name of its own at loopback, and so pass for the same origin.
        if not (self._settings.is_exposed or _names_loopback(host)):
            raise HTTPException(403, "call this service as localhost, or give it --behind-proxy")
        if path != "/" and _is_from_another_page(headers, host):
            raise HTTPException(403, "requests from other web pages are refused")
        is_open = path in self._open_paths or path.startswith(VIEWER_FILES)
        if not (is_open or self._is_signed_in(headers)):
            challenge = {"WWW-Authenticate": "Bearer"}
            raise HTTPException(401, "sign in: send `Authorization: Bearer TOKEN`", challenge)
        self._check_size(int(headers.get("content-length", 0)))
        if self._running > MOST_REQUESTS:
            raise overloaded()

    def _check_size(self, size: int) -> None:
        if size > (limit := self._settings.max_upload):
            raise HTTPException(413, f"the upload is over the limit of {limit // 10**6} MB")

    def _is_signed_in(self, headers: Headers) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_right = secrets.compare_digest(given.strip().encode(), self._token.encode())
        return is_right and scheme.lower() == "bearer"


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _is_from_another_page(headers: Headers, host: str) -> bool:
    """Browsers set these two headers, and no page can forge them. Programs send neither."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != host
