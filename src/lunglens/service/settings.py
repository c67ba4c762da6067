"""How the service is to run, and the set-ups that it refuses as unsafe."""

import ipaddress
import re
from dataclasses import dataclass, field
from pathlib import Path

from lunglens.errors import LunglensError
from lunglens.service.pacs.peers import Caller, Destination

LEAST_TOKEN = 16  # characters, where other machines can guess at it


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """The options of `lunglens serve`, which docs/serve.md describes."""

    data_dir: Path
    host: str
    port: int
    token: str | None = field(repr=False)
    tls_cert: Path | None
    tls_key: Path | None
    behind_proxy: bool
    max_upload: int
    """In bytes, as is `keep_free`."""
    keep_free: int
    keep_days: int | None
    dicom_host: str
    dicom_port: int | None
    plain_dicom: bool
    ae_title: str
    callers: tuple[Caller, ...]
    destination: Destination | None
    send_ca: Path | None
    settle: float

    @property
    def is_exposed(self) -> bool:
        """Whether requests can come from other machines."""
        return self.behind_proxy or not is_loopback(self.host)

    def __post_init__(self) -> None:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise LunglensError("--tls-cert and --tls-key go together")
        is_protected = self.tls_cert or self.behind_proxy
        if not (is_loopback(self.host) or is_protected):
            raise LunglensError(
                f"listening on {self.host!r} needs TLS: give --tls-cert and --tls-key, "
                "or --behind-proxy if a proxy provides it"
            )
        if self.dicom_port is not None and not is_loopback(self.dicom_host):
            if not self.callers:
                raise LunglensError(
                    f"DICOM on {self.dicom_host!r} needs the callers that are allowed: "
                    "give --dicom-allow TITLE@ADDRESS for each"
                )
            if not (is_protected or self.plain_dicom):
                raise LunglensError(
                    f"DICOM on {self.dicom_host!r} needs TLS: give --tls-cert and --tls-key, "
                    "or --plain-dicom if a proxy or tunnel provides it"
                )
        if self.send_ca and not self.destination:
            raise LunglensError("--send-ca needs --send-to")
        if self.token and not re.fullmatch(r"[!-~]+", self.token):
            raise LunglensError("LUNGLENS_TOKEN must be ASCII with no spaces, to fit a header")
        if self.token and self.is_exposed and len(self.token) < LEAST_TOKEN:
            raise LunglensError(f"beyond loopback, LUNGLENS_TOKEN needs {LEAST_TOKEN} characters")
