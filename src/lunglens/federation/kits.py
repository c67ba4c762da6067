"""Kits: the folder that each party needs, with its key, its certificates and the plan."""

import re
import shutil
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.supercore.primitives.asymmetric import private_key_to_bytes, public_key_to_bytes

from lunglens.errors import LunglensError
from lunglens.federation.certificates import Authority, new_key
from lunglens.federation.finishing import server_learner
from lunglens.federation.plan import Plan
from lunglens.model import folder as files

FORMAT = 1
KIT, AUTHORITY, CERTIFICATE, KEY = "kit.json", "authority.pem", "certificate.pem", "key.pem"
SERVER, SITES = "server", "sites"
BASE = "base"  # the server's copy of the model that is fine-tuned
LOOPBACK, EVERYWHERE = ("127.0.0.1", "localhost"), ("0.0.0.0", "::")


class Kit(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int = FORMAT
    site: str | None
    """None in the server's."""
    host: str
    port: int
    plan: Plan
    frozen: str
    """A hash of the weights that do not travel, of which each party must have the same."""
    members: dict[str, str] = {}
    """The server's list of the public keys that it admits, by site."""

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class _Version(msgspec.Struct):
    format: int


def write_kits(plan: Plan, address: str, base: Path | None, out: Path) -> str:
    """Write `out/server`, and `out/sites/NAME` for each site. Tell what to do with them."""
    host, port = _parse(address)
    _check_names(plan.sites)
    files.check_free(out)
    frozen = server_learner(plan, out, base).frozen  # it also checks that the recipe fits the base
    kit_of = partial(Kit, host=host, port=port, plan=plan, frozen=frozen)
    out.mkdir(parents=True, exist_ok=True)
    authority, members = Authority(), {}
    for name in plan.sites:
        key, kit = new_key(), kit_of(site=name)
        _write(out / SITES / name, kit, key, authority.for_site(key), authority)
        members[name] = public_key_to_bytes(key.public_key()).decode()
    key, kit = new_key(), kit_of(site=None, members=members)
    _write(out / SERVER, kit, key, authority.for_server(host, key), authority)
    if base:
        shutil.copytree(base, out / SERVER / BASE)
    is_local = host in LOOPBACK
    reach = ", which only this machine reaches; --address gives another" * is_local
    listen = "" if is_local else f" --host {EVERYWHERE[':' in host]}"
    return (
        f"Sites will call {kit.address}{reach}.\n"
        f"Start the server: lunglens federate server {out / SERVER}{listen} --out MODEL\n"
        f"Hand each site its own folder from {out / SITES}, in private: it holds a key.\n"
        "Each then runs: lunglens federate site KIT DATA --out MODEL"
    )


def read_kit(folder: Path, for_server: bool) -> Kit:
    if lacking := [n for n in (KIT, AUTHORITY, CERTIFICATE, KEY) if not (folder / n).is_file()]:
        wanted = SERVER if for_server else f"{SITES}/NAME"
        raise LunglensError(
            f"{folder} is no kit: it has no {lacking[0]}. Give the folder {wanted} that "
            "`lunglens federate init` made"
        )
    content = (folder / KIT).read_text("utf-8-sig", "replace")
    try:
        if (version := msgspec.json.decode(content, type=_Version).format) != FORMAT:
            raise LunglensError(f"{folder} has kit format {version}; upgrade lunglens")
        kit = msgspec.json.decode(content, type=Kit)
        kit.plan.stages()
    except msgspec.DecodeError as error:
        raise LunglensError(
            f"{folder / KIT} is damaged, or from another version of lunglens: {error}"
        ) from None
    if for_server != (kit.site is None):
        raise LunglensError(f"{folder} is the kit of {kit.site or 'the server'}")
    if for_server and len(kit.members) < kit.plan.quorum:
        raise LunglensError(
            f"{folder / KIT} lists {len(kit.members)} members, and a round needs {kit.plan.quorum}"
        )
    return kit


def _write(
    folder: Path, kit: Kit, key: ec.EllipticCurvePrivateKey, certificate: bytes, by: Authority
) -> None:
    folder.mkdir(mode=0o700, parents=True)
    (folder / KEY).touch(mode=0o600)
    (folder / KEY).write_bytes(private_key_to_bytes(key))
    (folder / CERTIFICATE).write_bytes(certificate)
    (folder / AUTHORITY).write_bytes(by.certificate)
    (folder / KIT).write_bytes(msgspec.json.format(msgspec.json.encode(kit)) + b"\n")


def _parse(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname in EVERYWHERE:
            raise LunglensError(
                f"no site can call {parts.hostname}. Give --address the server's name, as the "
                "sites know it; what it listens on is the server's --host"
            )
        if parts.hostname and parts.port and parts.netloc == address and "@" not in address:
            return parts.hostname.encode("idna").decode(), parts.port
    except ValueError:
        pass
    raise LunglensError(f"--address {address!r} is not HOST:PORT, as in example.org:9092")


def _check_names(names: tuple[str, ...]) -> None:
    """Each becomes a folder's name."""
    if odd := [name for name in names if not re.fullmatch(r"\w[\w .-]{0,63}", name)]:
        raise LunglensError(f"a site's name has up to 64 letters, digits and -_. so not {odd[0]!r}")
    if len({name.casefold() for name in names}) < len(names):
        raise LunglensError("two of the sites have the same name")
