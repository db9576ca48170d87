"""The files from which a job's request may have come."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable

from sgeguard.collect.files import read_if_there
from sgeguard.model.snapshot import Piece
from sgeguard.parse.scrub import scrub


def read_request_files(paths: Iterable[str], timeout: float) -> list[Piece]:
    """Other people's folders can sit on a dead mount, so the reading is given up on rather than waited for."""
    pieces: list[Piece] = []

    def read() -> None:
        for path in dict.fromkeys(paths):
            if (text := read_if_there(path)) is not None:
                pieces.append(scrub(Piece("file", text, os.path.normpath(path))))

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    reader.join(min(timeout, 3))
    return list(pieces)
