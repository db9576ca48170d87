"""What the running jobs hold, counter by counter."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from sgeguard.model.cluster import Cluster
from sgeguard.model.job import Job, Tasks
from sgeguard.model.request import Request
from sgeguard.model.values import number
from sgeguard.scheduler.limits import Key
from sgeguard.scheduler.quotas import CountedWith, matching_rules

# The scheduler pads every run time with its DURATION_OFFSET.
PADDING_SECONDS = 60


@dataclass(frozen=True, eq=False)
class Usage:
    holders: Mapping[Key, Mapping[str, float]] = field(default_factory=dict)
    totals: Mapping[Key, float] = field(default_factory=dict)
    ends: Mapping[str, float] = field(default_factory=dict)
    owners: Mapping[str, str] = field(default_factory=dict)
    ended: frozenset[str] = frozenset()

    def held(self, key: Key, at: float = 0) -> dict[str, float]:
        found = self.holders.get(key, {}).items()
        return {job: amount for job, amount in found if job not in self.ended and self.ends[job] > at}

    def used(self, key: Key, at: float = 0) -> float:
        if at:
            return sum(self.held(key, at).values())
        total = self.totals.get(key, 0)
        return total - sum(self.holders[key].get(job, 0) for job in self.ended) if total and self.ended else total

    def without(self, jobs: Iterable[str]) -> Usage:
        return replace(self, ended=frozenset(jobs))


IDLE = Usage()


def consumption(cluster: Cluster, request: Request) -> dict[str, float]:
    """The amount of each consumable that a request takes, by default or by asking."""
    asked = dict(request.resources)
    entries = (entry for entry in cluster.complexes.values() if entry.consumed)
    amounts = {entry.name: number(asked.get(entry.name, entry.default)) for entry in entries}
    return {**{name: amount for name, amount in amounts.items() if amount}, "slots": 1}


def run_time(request: Request) -> float:
    return min(number(request.value(limit), math.inf) for limit in ("h_rt", "s_rt"))


def _debits(
    cluster: Cluster, counted_with: CountedWith, job: Job, tasks: Tasks, amounts: Mapping[str, float]
) -> Iterator[tuple[Key, float]]:
    request = job.request
    yield (("user", request.owner, "jobs"), ""), 1
    yield (("array", job.id, "tasks"), ""), 1
    pe, hosts_seen = tasks.granted_pe or request.pe, set()
    for index, (queue, host, slots) in enumerate(tasks.places):
        times = {"YES": slots, "JOB": index == 0, "HOST": host not in hosts_seen}
        hosts_seen.add(host)
        if request.reservation:
            accounts = [("reservation", f"{request.reservation} {queue}", host)]
        else:
            accounts = [("global", "", ""), ("host", "", host), ("queue", queue, host)]
            rules = matching_rules(cluster, request, pe, queue, host, counted_with) if cluster.quotas else ()
            accounts += [("quota", counter, host if local else "") for _, counter, local in rules]
            if pe:
                yield (("pe", pe, "slots"), ""), slots
        for name, amount in amounts.items():
            taken = amount * (slots if name == "slots" else times.get(cluster.complexes[name].consumable, slots))
            if taken:
                yield from ((((layer, holder, name), where), taken) for layer, holder, where in accounts)


def measure_usage(cluster: Cluster, counted_with: CountedWith) -> Usage:
    holders: dict[Key, dict[str, float]] = {}
    ends, owners = {}, {}
    queue_limits = {(i.queue, i.host): number(i.attributes.get("h_rt"), math.inf) for i in cluster.instances}
    for job in cluster.jobs.values():
        running = [tasks for tasks in job.tasks if tasks.places]
        amounts = consumption(cluster, job.request) if running else {}
        for tasks in running:
            label = job.label(tasks)
            owners[label] = job.request.owner
            limit = min(run_time(job.request), queue_limits.get(tasks.places[0][:2], math.inf))
            ends[label] = tasks.started + limit if tasks.started else math.inf
            for key, amount in _debits(cluster, counted_with, job, tasks, amounts):
                held = holders.setdefault(key, {})
                held[label] = held.get(label, 0) + amount
    return Usage(holders, {key: sum(held.values()) for key, held in holders.items()}, ends, owners)
