"""The system's ssh: as a transport, and as the one true reader of the user's SSH configuration."""

from __future__ import annotations

import os
from collections.abc import Sequence

from sgeguard.collect.programs import run

# ssh keeps the first value that it is given, so no setting can switch these off.
_SAFE = ("BatchMode=yes", "StrictHostKeyChecking=yes", "UpdateHostKeys=no", "ClearAllForwardings=yes")
_QUIET = ("ForwardAgent=no", "ForwardX11=no", "RequestTTY=no", "PermitLocalCommand=no", "RemoteCommand=none")
OTHER_WAYS = (
    "for Kerberos, host-based or certificate logins use --via openssh; if logins to nodes are barred, --via job"
)


class Unreachable(Exception):
    """A host could not be probed. The message says why, and what would work."""


def changed_key(host: str) -> Unreachable:
    return Unreachable(f"its host key has changed or is revoked; if the admin confirms that, run: ssh-keygen -R {host}")


def unknown_key(host: str) -> Unreachable:
    return Unreachable(f"its host key is not known; log in once with `ssh {host}` to check it, or use --via job")


def _settings_from_file(host: str) -> dict[str, list[str]]:
    from paramiko import ConfigParseError, SSHConfig

    try:
        found = SSHConfig.from_path(os.path.expanduser("~/.ssh/config")).lookup(host)
    except (OSError, ConfigParseError):
        return {}
    return {key: list(value) if isinstance(value, list) else [value] for key, value in found.items()}


def ssh_settings(host: str, arguments: Sequence[str], timeout: float) -> dict[str, list[str]]:
    """paramiko's own parser misses Include and fails on Red Hat's stock file, so it is only the fallback."""
    try:
        done = run(["ssh", "-G", *arguments, "--", host], timeout)
    except OSError:
        return _settings_from_file(host)
    if done.status != 0:
        raise Unreachable(f"ssh cannot read its configuration: {done.complaint}")
    settings: dict[str, list[str]] = {}
    for key, _, value in (line.partition(" ") for line in done.out.splitlines()):
        settings.setdefault(key, []).append(value)
    return settings


def run_by_openssh(host: str, script: str, arguments: Sequence[str], timeout: float, run_time: float) -> str:
    options = [
        word for option in (*_SAFE, *_QUIET, f"ConnectTimeout={max(1, round(timeout))}") for word in ("-o", option)
    ]
    try:
        done = run(["ssh", *options, *arguments, "--", host, "sh -s"], timeout + run_time, script)
    except OSError as error:
        raise Unreachable(f"cannot run ssh ({error.strerror}); use --via ssh or --via job") from None
    if done.status is None:
        raise Unreachable(f"it did not answer in {timeout + run_time:g} s; raise --timeout")
    if done.status != 255:
        return done.out
    if "HAS CHANGED" in done.err or "REVOKED" in done.err:
        raise changed_key(host)
    if "Host key verification failed" in done.err:
        raise unknown_key(host)
    raise Unreachable(f"{done.complaint.rstrip('.')}; if logins to nodes are barred, use --via job")
