"""Reads and writes the user's files, with one clear message when that fails."""

from __future__ import annotations

import os
import stat
import sys

from sgeguard.model.errors import MAX_CONFIG_BYTES, GuardError


def read_bytes(path: str, limit: int = MAX_CONFIG_BYTES) -> bytes:
    """`-` is standard input."""
    try:
        if path == "-":
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with open(path, "rb") as file:
                too_large = os.fstat(file.fileno()).st_size > limit
                data = b"" if too_large else file.read(limit + 1)
            if too_large:
                raise GuardError(f"{path} is larger than the limit of {limit >> 20} MiB; is it the right file?")
    except OSError as error:
        raise GuardError(f"cannot read {path}: {error.strerror}; check the path and its permissions") from None
    if len(data) > limit:
        raise GuardError(f"{path} is larger than the limit of {limit >> 20} MiB; is it the right file?")
    return data


def read_if_there(path: str) -> str | None:
    """A small regular file that may be missing or closed to us."""
    try:
        return read_bytes(path).decode(errors="replace") if os.path.isfile(path) else None
    except GuardError:
        return None


def write_atomically(path: str, data: bytes, mode: int = 0o666) -> None:
    """Keeps an existing file's permissions and owner, and writes through a symbolic link."""
    target = os.path.realpath(path)
    temporary = f"{target}.{os.urandom(4).hex()}.tmp"
    try:
        old = os.stat(path) if os.path.exists(path) else None
        if old and not stat.S_ISREG(old.st_mode):
            with open(path, "wb") as device:
                device.write(data)
            return
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            if old:
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
                if os.geteuid() == 0:
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise GuardError(f"cannot write {path}: {error.strerror}; choose another place") from None
    finally:
        if os.path.lexists(temporary):
            os.unlink(temporary)


def make_folder(path: str) -> None:
    try:
        os.makedirs(path or ".", exist_ok=True)
    except OSError as error:
        raise GuardError(f"cannot create {path}: {error.strerror}; choose another place") from None


def back_up(path: str) -> str:
    """Copies a file to the first free name of FILE.bak, FILE.bak.2, and so on."""
    backup, number = f"{path}.bak", 1
    while os.path.lexists(backup):
        number += 1
        backup = f"{path}.bak.{number}"
    write_atomically(backup, read_bytes(path), stat.S_IMODE(os.stat(path).st_mode))
    return backup
