"""Starting the viewer, the API and the DICOM node, and stopping them."""

import os
import signal
import socket
import ssl
import sys
from contextlib import ExitStack, closing

import uvicorn

from lunglens.errors import LunglensError
from lunglens.images import decoders
from lunglens.model.model import Model
from lunglens.service import chores
from lunglens.service.logs import log, start_logging
from lunglens.service.metrics import Metrics
from lunglens.service.pacs.notices import decide_notice
from lunglens.service.pacs.receiver import Receiver
from lunglens.service.pacs.sender import Sender
from lunglens.service.reading import read_waiting
from lunglens.service.settings import Settings
from lunglens.service.store.deletion import delete_expired, set_retention
from lunglens.service.store.folder import Store
from lunglens.service.web.app import make_app
from lunglens.service.web.context import Context
from lunglens.service.web.token import stored_token

GRACE = 10  # seconds for open requests to finish


def serve(settings: Settings, model: Model) -> None:
    """Run until SIGINT or SIGTERM."""
    os.umask(0o077)
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises them again once it has stopped
        signal.signal(number, lambda *_: sys.exit(0))
    tls = _own_tls(settings)
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(settings.data_dir, settings.keep_free)))
        listener = stack.enter_context(_listen(settings.host, settings.port))
        start_logging(store.folder / "audit.log")
        decoders.warm_up()
        if settings.keep_days is not None:
            set_retention(store, settings.keep_days, "--keep-days")
        context = Context(settings, store, model, Metrics(store))
        threads = stack.enter_context(chores.running(store, _chores(context)))
        if settings.dicom_port is not None:
            receiver = Receiver(store, settings, context.metrics)
            dicom_tls = None if settings.plain_dicom else tls
            port = stack.enter_context(receiver.listening(settings.dicom_port, dicom_tls))
            log.info("DICOM node %s on %s port %d", settings.ae_title, settings.dicom_host, port)
            if settings.destination:
                log.info("Results go to %s", settings.destination)
            else:
                log.info("Results stay on the worklist; --send-to would send them")
        token = _announce(settings, store, listener.getsockname()[1])
        config = uvicorn.Config(
            make_app(context, token, lambda: all(thread.is_alive() for thread in threads)),
            interface="asgi3",
            loop="asyncio",
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # a search's URL holds a name
            proxy_headers=settings.behind_proxy,
            server_header=False,
            timeout_graceful_shutdown=GRACE,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        uvicorn.Server(config).run([listener])


def _chores(context: Context) -> dict[str, chores.Step]:
    settings, store, model = context.settings, context.store, context.model
    steps: dict[str, chores.Step] = {
        "Reading films": lambda: read_waiting(store, model, context.metrics),
        "Deciding notices": lambda: decide_notice(store, model, settings.settle),
        "Deleting old studies": lambda: delete_expired(store),
    }
    if destination := settings.destination:
        sender = Sender(store, settings.ae_title, destination, _trust(settings), context.metrics)
        steps["Sending results"] = sender.send_due
    return steps


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise LunglensError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # its connections inherit this
    return listener


def _own_tls(settings: Settings) -> ssl.SSLContext | None:
    if settings.tls_cert is None:
        return None
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        tls.load_cert_chain(settings.tls_cert, settings.tls_key)
    except OSError as error:
        raise LunglensError(f"--tls-cert and --tls-key are no PEM pair: {error}") from None
    return tls


def _trust(settings: Settings) -> ssl.SSLContext | None:
    """Check the destination against `--send-ca`, and show it our own certificate if we have one."""
    if settings.send_ca is None:
        return None
    try:
        tls = ssl.create_default_context(cafile=settings.send_ca)
    except OSError as error:
        raise LunglensError(f"--send-ca is no PEM certificate: {error}") from None
    if settings.tls_cert:
        tls.load_cert_chain(settings.tls_cert, settings.tls_key)
    return tls


def _announce(settings: Settings, store: Store, port: int) -> str:
    """Print the link, and give the token. A log gets it on the first start alone."""
    host = "localhost" if settings.host in ("", "0.0.0.0", "::") else settings.host
    host = f"[{host}]" if ":" in host else host
    link = f"{'https' if settings.tls_cert else 'http'}://{host}:{port}/"
    if settings.token:
        print(f"Open {link} and sign in with LUNGLENS_TOKEN", flush=True)
        return settings.token
    token, is_new = stored_token(path := store.folder / "token")
    if is_new or sys.stdout.isatty():
        print(f"Open {link}#token={token}", flush=True)
    else:
        print(f"Open {link} and sign in with the token in {path}", flush=True)
    return token
