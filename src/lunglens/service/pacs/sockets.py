"""Tuning the connections that pynetdicom makes and accepts."""

import socket
import sys
from typing import Any

from pynetdicom import evt

STALL_SECONDS = 60


def _on_open(event: evt.Event) -> None:
    """pynetdicom would wait for ever inside a PDU, and Nagle's algorithm 40 ms an object."""
    connection: Any = event.assoc.dul.socket
    connection.socket.settimeout(STALL_SECONDS)
    connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _on_sent(event: evt.Event) -> None:
    """DCMTK holds back the rest of each PDU until its first bytes are acknowledged."""
    connection: Any = event.assoc.dul.socket
    if sys.platform == "linux":
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


TUNING: list[Any] = [(evt.EVT_CONN_OPEN, _on_open), (evt.EVT_DATA_SENT, _on_sent)]
