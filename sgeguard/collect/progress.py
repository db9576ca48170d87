"""A progress bar on standard error, where that is a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Callable


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    if not sys.stderr.isatty():
        yield lambda: None
        return
    import typer

    with typer.progressbar(length=total, label=label, file=sys.stderr, show_pos=True, width=20) as bar:
        yield lambda: bar.update(1)
