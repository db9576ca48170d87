"""Runs Grid Engine's clients and ssh: never through a shell, and always with a time limit."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sgeguard.model.errors import GuardError

_PLAIN_OUTPUT = {"SGE_SINGLE_LINE": "1", "SGE_LONG_QNAMES": "-1", "LC_ALL": "C"}


class Finished(NamedTuple):
    """`status` is None if the time ran out."""

    status: int | None
    out: str
    err: str

    @property
    def complaint(self) -> str:
        return " ".join((self.err or self.out[:1000]).split())[:300]


def run(argv: Sequence[str], timeout: float, stdin: str = "", environment: Mapping[str, str] | None = None) -> Finished:
    """Raises OSError if the program cannot be started."""
    process = subprocess.Popen(
        argv,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, **_PLAIN_OUTPUT, **(environment or {})},
        # Its own session keeps it from prompting on the terminal, and lets its children be ended with it.
        start_new_session=True,
    )
    try:
        out, err = process.communicate(stdin.encode(errors="surrogateescape"), timeout)
        return Finished(process.returncode, out.decode(errors="replace"), err.decode(errors="replace"))
    except subprocess.TimeoutExpired as late:
        return Finished(None, (late.stdout or b"").decode(errors="replace"), "")
    finally:
        if process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=1)


def ask_grid_engine(argv: Sequence[str], timeout: float) -> Finished:
    """Exit codes say little here, so only a missing client or an absent master is an error."""
    try:
        done = run(argv, timeout)
    except OSError as error:
        raise GuardError(
            f"cannot run {argv[0]} ({error.strerror}); source Grid Engine's settings.sh so that it is on the PATH, "
            "or give saved output with --from"
        ) from None
    if done.status is None:
        raise GuardError(
            f"the master did not answer {argv[0]} in {timeout:g} s; check that sge_qmaster runs, or raise --timeout"
        )
    if any(sign in done.err for sign in ("commlib error", "unable to send message", "unable to contact qmaster")):
        raise GuardError(f"the master cannot be reached ({done.complaint}); check that sge_qmaster runs")
    return done
