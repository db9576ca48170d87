"""Jobs that wait or run, and the accounting records of those that ended."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sgeguard.model.request import Request
from sgeguard.model.values import task_ranges


class Place(NamedTuple):
    queue: str
    host: str
    slots: int


class Tasks(NamedTuple):
    """Tasks of one job in one state. `ids` is empty unless the job is an array. The master's place is first."""

    ids: str
    state: str
    places: tuple[Place, ...] = ()
    started: float = 0
    granted_pe: str = ""
    holds: str = ""

    @property
    def waiting(self) -> bool:
        return "q" in self.state or "w" in self.state

    @property
    def running(self) -> bool:
        return not self.waiting and any(letter in self.state for letter in "rtsST")

    @property
    def size(self) -> int:
        return sum(map(len, task_ranges(self.ids))) or 1


@dataclass(frozen=True)
class Job:
    id: str
    name: str = ""
    request: Request = field(default_factory=Request)
    tasks: tuple[Tasks, ...] = ()
    request_known: bool = True
    task_limit: int = 0
    start_after: float = 0
    predecessors: tuple[str, ...] = ()
    array_predecessors: tuple[str, ...] = ()
    errors: tuple[tuple[str, str], ...] = ()  # (task, reason)
    messages: tuple[str, ...] = ()  # the scheduler's words about this job
    general_messages: tuple[str, ...] = ()  # and about the whole cluster
    unmodelled: tuple[str, ...] = ()
    cwd: str = ""
    submitted_from: str = ""
    home: str = ""
    script: str = ""
    output: str = ""

    def label(self, tasks: Tasks) -> str:
        """The name that qdel takes for those tasks."""
        return f"{self.id}.{tasks.ids}" if tasks.ids else self.id

    @property
    def waiting(self) -> bool:
        return not self.tasks or any(tasks.waiting for tasks in self.tasks)


class Ended(NamedTuple):
    """One record of qacct."""

    job: str
    task: str
    fields: Mapping[str, str]
