"""A small set of running jobs whose ending lets a waiting one start."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from sgeguard.scheduler.limits import CEILING, PER_HOST, PER_JOB, PER_SLOT, HostKind, Key, Offers
from sgeguard.scheduler.placement import Grant, Placer, demand
from sgeguard.scheduler.usage import IDLE, Usage

_MOST_PLACEMENTS = 60
_MOST_TO_PRUNE = 40


def _deficits(grants: list[Grant], usage: Usage) -> dict[tuple[Key, float], float]:
    """How much of each counter must be given back for that placement."""
    room: dict[tuple[Key, float], float] = {}
    for index, (host, offer, slots) in enumerate(grants):
        for limit in offer.limits:
            if limit.spare and sum(grant.slots for grant in grants if grant.host == host) <= limit.spare:
                continue
            if limit.counting in (PER_SLOT, PER_HOST, CEILING) or (limit.counting == PER_JOB and index == 0):
                key = (limit.key(host), limit.at)
                before = room.get(key) if limit.counting == PER_SLOT else None
                free = limit.capacity - usage.used(*key) if before is None else before
                room[key] = free - demand(limit, slots, index == 0)
    return {key: -free for key, free in room.items() if free < -1e-9}


def _cover(deficits: dict[tuple[Key, float], float], usage: Usage) -> list[str]:
    held = {key: usage.held(*key) for key in deficits}
    chosen: list[str] = []
    while deficits:
        relief: dict[str, float] = {}
        for key, deficit in deficits.items():
            for job, amount in held[key].items():
                relief[job] = relief.get(job, 0) + min(1, amount / deficit)
        if not relief:
            break
        chosen.append(max(relief, key=lambda job: (relief[job], -usage.ends[job])))
        deficits = {k: rest for k, lack in deficits.items() if (rest := lack - held[k].pop(chosen[-1], 0)) > 1e-9}
    return chosen


def _idle_placements(offers: Offers, usage: Usage) -> Iterator[list[Grant]]:
    """Placements on the emptied cluster, the least occupied hosts first and each queue in the lead once."""
    kinds = sorted(offers.kinds, key=lambda kind: len(usage.holders.get((("host", "", "slots"), kind.hosts[0]), ())))
    for turn in range(max(len(kind.queues) for kind in kinds)):
        turned = tuple(HostKind(kind.hosts, (*kind.queues[turn:], *kind.queues[:turn])) for kind in kinds)
        yield from islice(Placer(IDLE).placements(offers._replace(kinds=turned)), _MOST_PLACEMENTS)


def find_blockers(offers: Offers, usage: Usage) -> list[str]:
    best: list[str] = []
    for grants in _idle_placements(offers, usage):
        chosen = _cover(_deficits(grants, usage), usage)
        for job in chosen[::-1] if 1 < len(chosen) <= _MOST_TO_PRUNE else ():
            fewer = [other for other in chosen if other != job]
            chosen = fewer if Placer(usage.without(fewer)).place(offers) else chosen
        best = chosen if not best or 0 < len(chosen) < len(best) else best
        if len(best) == 1 or not offers.one_host:
            break
    return best
