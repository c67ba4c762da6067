"""Who may call the node, and whom it calls."""

import ipaddress
import re
from dataclasses import dataclass

from lunglens.errors import LunglensError


def ae_title(text: str) -> str:
    """PS3.5 6.2, "AE"."""
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title := text.strip()):
        raise LunglensError(f"{text!r} is no AE title: 1 to 16 ASCII characters, with no backslash")
    return title


@dataclass(frozen=True, slots=True)
class Caller:
    title: str
    network: ipaddress.IPv4Network | ipaddress.IPv6Network | None

    @classmethod
    def parse(cls, text: str) -> "Caller":
        """Read `TITLE`, `TITLE@10.0.0.5` or `TITLE@10.0.0.0/24`."""
        title, at, address = text.partition("@")
        try:
            network = ipaddress.ip_network(address.strip(), strict=False) if at else None
        except ValueError:
            raise LunglensError(
                f"--dicom-allow {text!r} is not TITLE or TITLE@ADDRESS, as in PACS@10.0.0.5"
            ) from None
        return cls(ae_title(title), network)

    def matches(self, title: str, address: str) -> bool:
        origin = ipaddress.ip_address(address)
        origin = getattr(origin, "ipv4_mapped", None) or origin
        return title.strip() == self.title and (self.network is None or origin in self.network)


@dataclass(frozen=True, slots=True)
class Destination:
    title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Destination":
        parts = re.fullmatch(r"(.+)@\[?([\w.:-]+?)\]?:(\d{1,5})", text.strip())
        if not (parts and 0 < int(parts[3]) < 2**16):
            raise LunglensError(f"--send-to {text!r} is not TITLE@HOST:PORT, as in PACS@pacs:104")
        return cls(ae_title(parts[1]), parts[2], int(parts[3]))

    def __str__(self) -> str:
        return f"{self.title}@{self.host}:{self.port}"
