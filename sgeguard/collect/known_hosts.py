"""OpenSSH's known_hosts, read line by line: paramiko's loader gives up on the whole file at one odd line."""

from __future__ import annotations

import base64
import binascii
import hmac
import os
import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple


class KnownKeys(NamedTuple):
    trusted: dict[str, str]  # base64 key to its type
    revoked: set[str]
    by_authority: bool


@cache
def _entries(path: str) -> list[tuple[str, str, str, str]]:
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig", errors="replace") as file:
            rows = [line.split() for line in file]
    except OSError:
        return []
    marked = (row if row[0].startswith("@") else ["", *row] for row in rows if row and not row[0].startswith("#"))
    return [(row[0], row[1], row[2], row[3]) for row in marked if len(row) >= 4]


def _names_host(patterns: str, host: str) -> bool:
    if patterns.startswith("|1|"):
        try:
            salt, digest = map(base64.b64decode, patterns[3:].split("|"))
        except (ValueError, binascii.Error):
            return False
        return hmac.compare_digest(hmac.digest(salt, host.encode(), "sha1"), digest)

    def fits(pattern: str) -> bool:
        if "*" not in pattern and "?" not in pattern:
            return pattern == host
        return bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), host))

    fitting = [pattern for pattern in patterns.lower().split(",") if fits(pattern.lstrip("!"))]
    return bool(fitting) and not any(pattern.startswith("!") for pattern in fitting)


def known_keys(files: Iterable[str], host: str, port: int = 22) -> KnownKeys:
    name = host.lower() if port == 22 else f"[{host.lower()}]:{port}"
    entries = [entry for path in files for entry in _entries(path) if _names_host(entry[1], name)]
    return KnownKeys(
        {key: kind for marker, _, kind, key in entries if not marker},
        {key for marker, _, _, key in entries if marker == "@revoked"},
        any(marker == "@cert-authority" for marker, *_ in entries),
    )
