"""Runs a script on a node with paramiko, as the user's SSH configuration says."""

from __future__ import annotations

import getpass
import logging
import os
import re
import socket
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import paramiko

from sgeguard.collect.known_hosts import KnownKeys, known_keys
from sgeguard.collect.openssh import OTHER_WAYS, Unreachable, changed_key, ssh_settings, unknown_key

_MOST_JUMPS = 8
_MOST_OUTPUT = 64 << 20
_DEFAULTS = {
    "userknownhostsfile": ["~/.ssh/known_hosts"],
    "globalknownhostsfile": ["/etc/ssh/ssh_known_hosts"],
    "identityfile": ["~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"],
}
_ALGORITHMS = {
    "ssh-ed25519": ("ssh-ed25519",),
    "ssh-rsa": ("rsa-sha2-512", "rsa-sha2-256", "ssh-rsa"),
    **{f"ecdsa-sha2-nistp{bits}": (f"ecdsa-sha2-nistp{bits}",) for bits in (256, 384, 521)},
}
# Without a handler, paramiko prints a traceback for each host that hangs up.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class _OnlyKnown(paramiko.MissingHostKeyPolicy):
    def __init__(self, known: KnownKeys) -> None:
        self.known = known

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        if key.get_base64() in self.known.revoked or key.get_base64() not in self.known.trusted:
            raise changed_key(hostname)


class _Route:
    """The connections that lead to one node, through any jump hosts."""

    def __init__(self, arguments: Sequence[str], timeout: float, cleanup: ExitStack) -> None:
        self.arguments, self.timeout, self.cleanup = arguments, timeout, cleanup
        self.jumps = 0

    def _socket(self, settings: dict[str, str], tokens: dict[str, str], via: paramiko.SSHClient | None) -> Any:
        address = (tokens["h"], int(tokens["p"]))
        if via is None and settings.get("proxyjump", "none") != "none":
            for hop in settings["proxyjump"].split(","):
                via = self.connect(hop if "://" in hop else f"ssh://{hop}", via)
        if via and (transport := via.get_transport()):
            return transport.open_channel("direct-tcpip", address, ("127.0.0.1", 0), timeout=self.timeout)
        if settings.get("proxycommand", "none") != "none":
            return paramiko.ProxyCommand(_expand(settings["proxycommand"], tokens))
        connection = socket.create_connection(address, self.timeout)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def connect(self, host: str, via: paramiko.SSHClient | None = None) -> paramiko.SSHClient:
        self.jumps += 1
        if self.jumps > _MOST_JUMPS:
            raise Unreachable("its ProxyJump settings go round in a circle")
        listed = {**_DEFAULTS, **ssh_settings(host, self.arguments, self.timeout)}
        settings = {key: values[0] for key, values in listed.items()}
        tokens = {"h": settings.get("hostname", host), "p": settings.get("port", "22"), "n": host, "%": "%"}
        tokens.update(r=settings.get("user") or getpass.getuser(), d=os.path.expanduser("~"))
        files = f"{settings['userknownhostsfile']} {settings['globalknownhostsfile']}".split()
        alias = settings.get("hostkeyalias")
        known = known_keys(files, alias) if alias else known_keys(files, tokens["h"], int(tokens["p"]))
        connection = self._socket(settings, tokens, via)
        self.cleanup.callback(connection.close)
        if not known.trusted:
            vouched = Unreachable("only a certificate authority vouches for its host key; use --via openssh")
            raise vouched if known.by_authority else unknown_key(host)
        unknown_types = [
            name for kind, names in _ALGORITHMS.items() if kind not in known.trusted.values() for name in names
        ]
        identities = (os.path.expanduser(_expand(path, tokens)) for path in listed["identityfile"])
        client = self.cleanup.enter_context(paramiko.SSHClient())
        client.set_missing_host_key_policy(_OnlyKnown(known))
        try:
            client.connect(
                tokens["h"],
                username=tokens["r"],
                sock=connection,
                key_filename=[path for path in identities if os.path.isfile(path)],  # type: ignore[arg-type]
                look_for_keys=False,
                timeout=self.timeout,
                banner_timeout=self.timeout,
                auth_timeout=self.timeout,
                disabled_algorithms={"keys": unknown_types},
            )
        except paramiko.SSHException as error:
            if "no acceptable host key" in str(error):
                raise changed_key(host) from None
            transport = client.get_transport()
            if transport and transport.initial_kex_done:
                raise Unreachable(f"it refused the login; {OTHER_WAYS}") from None
            if "Incompatible" in str(error):
                raise Unreachable("its sshd is too old for paramiko; use --via openssh") from None
            raise Unreachable(f"its sshd did not answer in {self.timeout:g} s; try --via job") from None
        return client


def _expand(text: str, tokens: dict[str, str]) -> str:
    return re.sub("%(.)", lambda found: tokens.get(found[1], found[0]), text)


def run_by_paramiko(host: str, script: str, arguments: Sequence[str], timeout: float, run_time: float) -> str:
    try:
        with ExitStack() as cleanup:
            client = _Route(arguments, timeout, cleanup).connect(host)
            # A login can hang after authentication, on a dead home directory say, where paramiko has no time-out.
            deadline = threading.Timer(run_time, client.close)
            deadline.daemon = True
            cleanup.callback(deadline.cancel)
            deadline.start()
            stdin, stdout, _ = client.exec_command("sh -s", timeout=run_time)
            stdin.write(script)
            stdin.channel.shutdown_write()
            return stdout.read(_MOST_OUTPUT).decode(errors="replace")
    except socket.timeout:
        raise Unreachable(f"it did not answer in {timeout:g} s; raise --timeout, or try --via job") from None
    except (OSError, EOFError, ValueError, paramiko.SSHException) as error:
        cause = getattr(error, "strerror", None) or str(error) or "the connection was closed"
        raise Unreachable(f"SSH failed: {cause}; if nodes run no sshd for users, use --via job") from None
