"""Answering C-ECHO and C-STORE."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from pydicom import uid
from pydicom.pixels.decoders.base import get_decoder
from pynetdicom import _config, evt
from pynetdicom.ae import ApplicationEntity
from pynetdicom.association import Association

from lunglens.images.radiograph import MAX_BYTES
from lunglens.service.logs import log, log_fault
from lunglens.service.metrics import Metrics
from lunglens.service.pacs.sockets import TUNING
from lunglens.service.settings import Settings
from lunglens.service.store.folder import StorageError, Store
from lunglens.service.store.intake import receive

VERIFICATION = "1.2.840.10008.1.1"
SUCCESS, OUT_OF_RESOURCES, FAILURE = 0x0000, 0xA700, 0xC000  # PS3.4 B.2.3
UNKNOWN_CALLER = (0x01, 0x01, 0x03)  # PS3.8 9.3.4
MOST_ASSOCIATIONS = 32
LARGEST_PDU = 2**20  # bytes; pynetdicom's cost is by the PDU


def is_decoded(syntax: uid.UID) -> bool:
    try:
        return get_decoder(syntax).is_available and syntax != uid.JPEGExtended12Bit
    except NotImplementedError:
        return False


def _on_connection(event: evt.Event, tls: ssl.SSLContext | None) -> None:
    """Shake hands here. pynetdicom does so as it accepts, where one silent caller stops all."""
    if tls:
        connection: Any = event.assoc.dul.socket
        with connection.socket as plain:  # closed, if the handshake fails
            connection.socket = tls.wrap_socket(plain, server_side=True)


class Receiver:
    def __init__(self, store: Store, settings: Settings, metrics: Metrics) -> None:
        self._store, self._settings, self._metrics = store, settings, metrics
        self._held: WeakKeyDictionary[Association, int] = WeakKeyDictionary()

    @contextmanager
    def listening(self, port: int, tls: ssl.SSLContext | None) -> Iterator[int]:
        """Serve until the block ends, and give the port."""
        # Every storage class is taken, private ones too, in the first syntax of each proposal.
        _config.UNRESTRICTED_STORAGE_SERVICE = True
        _config.LOG_HANDLER_LEVEL = "none"
        node = ApplicationEntity(self._settings.ae_title)
        node.maximum_associations, node.maximum_pdu_size = MOST_ASSOCIATIONS, LARGEST_PDU
        node.add_supported_context(VERIFICATION)
        handlers: list[Any] = [
            *TUNING,
            (evt.EVT_CONN_OPEN, _on_connection, [tls]),
            (evt.EVT_REQUESTED, self._on_request),
            (evt.EVT_DATA_RECV, self._on_data),
            (evt.EVT_C_STORE, self._on_store),
        ]
        server = node.start_server(
            (self._settings.dicom_host, port), block=False, evt_handlers=handlers
        )
        assert server
        try:
            yield server.server_address[1]
        finally:
            node.shutdown()

    def _on_request(self, event: evt.Event) -> None:
        peer, callers = event.assoc.requestor, self._settings.callers
        request: Any = peer.primitive
        if callers and not any(c.matches(request.calling_ae_title, peer.address) for c in callers):
            log.warning("Refused the DICOM caller %r at %s", request.calling_ae_title, peer.address)
            event.assoc.acse.send_reject(*UNKNOWN_CALLER)
            event.assoc.kill()
            return
        for proposal in request.presentation_context_definition_list:
            proposal.transfer_syntax = sorted(
                proposal.transfer_syntax, key=is_decoded, reverse=True
            )

    def _on_data(self, event: evt.Event) -> None:
        """An object is held in memory until it is whole, so its size needs a limit."""
        held = self._held[event.assoc] = self._held.get(event.assoc, 0) + len(event.data)
        if held > MAX_BYTES and not event.assoc.is_aborted:
            log.warning("Broke off a DICOM object of over %d GB", MAX_BYTES // 10**9)
            event.assoc.abort(block=False)

    def _on_store(self, event: evt.Event) -> int:
        self._held.pop(event.assoc, None)
        source = f"DICOM from {event.assoc.requestor.ae_title}"
        for_pacs = self._settings.destination is not None
        try:
            content = event.encoded_dataset()
            receipt = receive(self._store, content, source, for_pacs, by_dicom=True)
        except StorageError as error:
            log.error("Refused a DICOM object: %s", error)
            outcome, status = "refused", OUT_OF_RESOURCES
        except Exception as error:  # noqa: BLE001 (pynetdicom's own log of it is off)
            log_fault("Storing a DICOM object", error)
            outcome, status = "refused", FAILURE
        else:
            outcome, status = receipt.outcome, SUCCESS
        self._metrics.received.labels(outcome).inc()
        return status
