"""Sending queued results until the destination has taken each."""

import sqlite3
import ssl
import time

from pydicom import dcmread, uid
from pynetdicom.ae import ApplicationEntity
from pynetdicom.association import Association
from pynetdicom.status import code_to_category

from lunglens.reports.dicom.header import names_as_stored
from lunglens.service.logs import log
from lunglens.service.metrics import Metrics
from lunglens.service.pacs.peers import Destination
from lunglens.service.pacs.receiver import VERIFICATION
from lunglens.service.pacs.sockets import TUNING
from lunglens.service.store import outbox
from lunglens.service.store.folder import Store

CLASSES = (
    uid.ComprehensiveSRStorage,
    uid.SecondaryCaptureImageStorage,
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.ColorSoftcopyPresentationStateStorage,
    VERIFICATION,  # so that a destination that takes none of them is told from one that is down
)
DUPLICATE = 0x0111  # PS3.7 C.5.8: it has this object already
PAUSES = (1, 2, 4, 8, 10)  # seconds between calls to a destination that is down
CONNECT_SECONDS = 10
AT_ONCE = 300  # objects on one association; some archives file them only at its end


class Sender:
    def __init__(
        self,
        store: Store,
        title: str,
        destination: Destination,
        tls: ssl.SSLContext | None,
        metrics: Metrics,
    ) -> None:
        self._store, self._destination, self._tls, self._metrics = store, destination, tls, metrics
        self._failures, self._next_call = 0, 0.0
        self._node = ApplicationEntity(title)
        self._node.connection_timeout = CONNECT_SECONDS
        for kind in CLASSES:
            syntaxes = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
            self._node.add_requested_context(kind, list(map(str, syntaxes)))

    def send_due(self) -> bool:
        """Make one call, if anything is due. Tell whether it was made."""
        if time.monotonic() < self._next_call or not outbox.next_due(self._store):
            return False
        if (link := self._call()) is None:
            return False
        try:
            for _ in range(AT_ONCE):
                if not (link.is_established and (item := outbox.next_due(self._store))):
                    break
                self._send(link, item)
        finally:
            link.release()
        return True

    def _call(self) -> Association | None:
        to = self._destination
        try:
            link = self._node.associate(
                to.host,
                to.port,
                ae_title=to.title,
                tls_args=(self._tls, to.host) if self._tls else None,
                evt_handlers=TUNING,
            )
        except OSError:  # its name is not found
            link = None
        if link and link.is_established:
            if self._failures:
                log.info("%s answers again", to)
            self._failures = 0
            return link
        if not self._failures:
            trouble = "rejects this AE title" if link and link.is_rejected else "cannot be reached"
            log.warning("%s %s; results are kept and tried again", to, trouble)
        self._next_call = time.monotonic() + PAUSES[min(self._failures, len(PAUSES) - 1)]
        self._failures += 1
        self._metrics.sent.labels("unreachable").inc()
        return None

    def _send(self, link: Association, item: sqlite3.Row) -> None:
        try:
            result = dcmread(self._store.path(item["file"]))
            result.update(names_as_stored(result))  # another syntax would have them encoded anew
            status = link.send_c_store(result).get("Status")
            trouble = "no answer" if status is None else f"status {status:#06x}"
        except ValueError:
            status, trouble = None, "it does not accept that SOP class"
        except (OSError, RuntimeError):
            status, trouble = None, "its study was deleted, or the association ended"
        is_taken = status is not None and code_to_category(status) in ("Success", "Warning")
        if is_taken or status == DUPLICATE:
            outbox.delivered(self._store, item)
            self._metrics.sent.labels("delivered").inc()
            return
        if not item["refusals"]:
            log.warning("A result for study %d was not delivered: %s", item["study"], trouble)
        outbox.put_off(self._store, item)
        self._metrics.sent.labels("refused").inc()
