"""The server's one port: those calls of Flower's Fleet API that a site needs, over mutual TLS.

Flower's own SuperLink also serves its Control API there, through which anyone can start a run.
"""

import asyncio
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from flwr.proto.fleet_pb2 import ActivateNodeRequest, PullMessagesRequest, PushMessagesRequest
from flwr.supercore.error import http_error_translator
from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
from flwr.superlink.routers.fleet.node_auth import NodeAuthMiddleware
from flwr.superlink.routers.fleet.router import router
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint

from lunglens.errors import LunglensError
from lunglens.federation.grids import POLL
from lunglens.federation.kits import AUTHORITY, CERTIFICATE, KEY
from lunglens.federation.link import LinkGrid

CALLS = (
    *("activate-node", "send-node-heartbeat", "pull-messages", "push-messages"),
    *("pull-object", "push-object", "confirm-message-received"),
)
PATHS = {f"/v1/fleet/{call}" for call in CALLS}
MOST_BYTES = 2**30  # of one request: a masked update of 268 million weights
HOLD = 5.0  # seconds for which a site's poll waits for a message


@contextmanager
def listening(grid: LinkGrid, kit: Path, host: str, port: int) -> Iterator[None]:
    config = uvicorn.Config(
        _app(grid),
        ssl_certfile=kit / CERTIFICATE,
        ssl_keyfile=kit / KEY,
        ssl_ca_certs=str(kit / AUTHORITY),
        ssl_cert_reqs=ssl.CERT_REQUIRED,
        log_level="critical",
        ws="none",
        timeout_keep_alive=60,
        timeout_graceful_shutdown=1,
    )
    config.load()
    assert config.ssl
    config.ssl.minimum_version = ssl.TLSVersion.TLSv1_3
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise LunglensError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _app(grid: LinkGrid) -> FastAPI:
    async def vet(request: Request) -> None:
        """It runs once Flower has checked the node's signature."""
        match asked := request.state.protobuf_request:
            case ActivateNodeRequest():
                if node := grid.state.get_node_id_by_public_key(asked.public_key):
                    grid.reconnect(node)
            case PullMessagesRequest():
                await _hold(grid, asked.node.node_id)
            case PushMessagesRequest():
                # Flower would also take an instruction for another site, as if from the server.
                for sent in (message.metadata for message in asked.messages_list):
                    if not sent.reply_to_message_id or sent.src_node_id != asked.node.node_id:
                        raise HTTPException(403, "A site may send only its own replies")

    layers = [
        Middleware(BaseHTTPMiddleware, dispatch=_gate),
        Middleware(BaseHTTPMiddleware, dispatch=http_error_translator),
        Middleware(ProtobufTranslationMiddleware),
        Middleware(NodeAuthMiddleware),
    ]
    app = FastAPI(openapi_url=None, middleware=layers)
    app.state.linkstate_factory = grid.factory
    app.include_router(router, dependencies=[Depends(vet)])
    return app


async def _gate(request: Request, call_next: RequestResponseEndpoint) -> Response:
    if request.method != "POST" or request.scope["path"] not in PATHS:
        return Response(status_code=404)
    if int(request.headers.get("content-length", MOST_BYTES + 1)) > MOST_BYTES:
        return Response(status_code=413)
    return await call_next(request)


async def _hold(grid: LinkGrid, node: int) -> None:
    """Answer a poll when there is news: Flower's own nodes sleep for three seconds between."""
    connection, end = grid.connections[node], time.monotonic() + HOLD
    while not grid.has_news(node) and time.monotonic() < end:
        await asyncio.sleep(POLL)
    if grid.connections[node] != connection:  # the message would go to a process that has died
        raise HTTPException(409, "This site has connected again")
