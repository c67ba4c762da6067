"""Logs that hold no patient's identifiers. Studies and films go by their row numbers."""

import logging
import traceback
import warnings
from logging.handlers import WatchedFileHandler
from pathlib import Path

from lunglens.reports.dicom.header import silence_tag_warnings

log = logging.getLogger("lunglens.service")
audit = logging.getLogger("lunglens.service.audit")

# Their messages quote tags, UIDs and the bodies of requests.
LIBRARIES = ("pydicom", "pynetdicom", "highdicom", "python_multipart")


def start_logging(audit_file: Path) -> None:
    silence_tag_warnings()
    warnings.simplefilter("ignore")
    for name in LIBRARIES:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    handler = WatchedFileHandler(audit_file, encoding="utf-8")  # logrotate may move it
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    audit.addHandler(handler)
    audit.setLevel(logging.INFO)


def log_fault(doing: str, error: BaseException) -> None:
    """Say where a fault was, but not its message, which may quote a patient's data."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s failed with %s\n%s", doing, type(error).__name__, frames.rstrip())
