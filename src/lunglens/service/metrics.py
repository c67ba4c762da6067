"""What Prometheus is told. No label holds anything that a client chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from lunglens.model.prediction import Prediction
from lunglens.service.store.folder import Store

COUNTS = {
    "studies": ("Studies on the worklist.", "SELECT sum(studies) FROM tally"),
    "films_waiting": (
        "Stored, not yet read.",
        "SELECT count(*) FROM films WHERE status = 'waiting'",
    ),
    "results_unsent": (
        "Objects that the destination has not taken.",
        "SELECT count(*) FROM outbox",
    ),
}


class Metrics:
    def __init__(self, store: Store) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, "lunglens", registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(name, meaning, namespace="lunglens", registry=registry)

        self.requests = counter("http_requests", "HTTP requests.", "route", "status")
        self.seconds = Histogram(
            "lunglens_http_request_seconds", "Time to answer.", ["route"], registry=registry
        )
        self.received = counter("dicom_received", "C-STORE requests to this node.", "outcome")
        self.sent = counter("dicom_sent", "Tries to deliver an object.", "outcome")
        self._films = counter("films", "Films read.", "result", "uncertain")
        gauge("disk_free_bytes", "Free space for the data folder.").set_function(store.free_bytes)
        for name, (meaning, sql) in COUNTS.items():
            gauge(name, meaning).set_function(lambda sql=sql: store.rows(sql)[0][0])  # type: ignore[misc]

    def count(self, record: Prediction) -> None:
        self._films.labels(record.label or record.status, str(record.uncertain).lower()).inc()
