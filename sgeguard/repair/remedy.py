"""One step towards starting a job, before it has been proven."""

from __future__ import annotations

from typing import NamedTuple

from sgeguard.model.change import Change
from sgeguard.model.request import Request


class Remedy(NamedTuple):
    """A new request, or changes to the cluster. `cost` is what the user gives up, or an admin's effort."""

    summary: str
    cost: float
    request: Request | None = None
    changes: tuple[Change, ...] = ()
    loosens_policy: bool = False
