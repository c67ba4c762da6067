"""The token that signs a user in."""

import secrets
from pathlib import Path

from lunglens.files import replacing


def stored_token(path: Path) -> tuple[str, bool]:
    """Give the data folder's token, and whether it was made just now."""
    if path.exists() and (token := path.read_text(encoding="utf-8").strip()):
        return token, False
    token = secrets.token_urlsafe(32)
    with replacing(path) as scratch:
        scratch.write_text(f"{token}\n", encoding="utf-8")
    return token, True
