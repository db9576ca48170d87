"""Where Son of Grid Engine may keep a parallel job waiting although it fits.

Each fault turns on the order in which hosts are visited, which moves with their load. So the verdict stands.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from sgeguard.model.cluster import Cluster
from sgeguard.scheduler.dispatch import Outcome
from sgeguard.scheduler.limits import GATE, PER_JOB, Condition, HostKind, Key, Limit, QueueOffer
from sgeguard.scheduler.placement import Placer, left
from sgeguard.scheduler.usage import IDLE


class Overlooked(NamedTuple):
    """A host's count that is used up, and the count in another layer that hides it."""

    hosts: tuple[str, ...]
    hidden_by: Limit


def _exposed(outcome: Outcome, cluster: Cluster) -> bool:
    return cluster.classic and bool(outcome.request.pe) and not outcome.never


def miscounted_quota(outcome: Outcome, cluster: Cluster) -> Condition | None:
    """A quota that may wrongly be found full.

    The scheduler tests a queue's own values, such as hostname or h_rt, while it sizes a quota counter, and keeps a
    failure for every other queue instance on that counter.
    """
    poisoned: dict[tuple[Key, Condition], None] = {}
    needed = set()
    for kind in outcome.offers.kinds if _exposed(outcome, cluster) else ():
        for queue in kind.queues:
            gates = [limit for limit in queue.limits if limit.counting == GATE]
            counters = [(x.key(kind.hosts[0]), x.condition) for x in queue.limits if x.layer == "quota" and x.counter]
            if not gates:
                needed.update(counters)
            elif all((gate.layer, gate.condition.kind) == ("queue", "resource") for gate in gates):
                poisoned.update(dict.fromkeys(counters))
    return next((counter[1] for counter in poisoned if counter in needed), None)


def overlooked_counts(outcome: Outcome, cluster: Cluster) -> Iterator[Overlooked]:
    """Hosts that the scheduler may choose on every run, and the master then refuse.

    It takes a host's exhausted JOB consumable for one that the host does not define, so another layer's count passes.
    """
    usage = outcome.usage
    for kind in outcome.offers.kinds if _exposed(outcome, cluster) and not outcome.blocked else ():
        for queue in kind.queues:
            counts = [x for x in queue.limits if x.counting == PER_JOB and x.condition.kind == "resource"]
            roomy = {x.condition: x for x in counts if left(x, kind.hosts[0], usage) >= x.need}
            hidden = [
                x
                for x in counts
                if x.layer == "host" and x.condition in roomy and left(x, kind.hosts[0], usage) < x.need
            ]
            believed = QueueOffer(queue.queue, tuple(limit for limit in queue.limits if limit not in hidden))
            one_slot = outcome.offers._replace(size=1, per_host=1, kinds=(HostKind(kind.hosts, (believed,)),))
            # A busy job meets the fault later, when others have ended.
            if hidden and Placer(IDLE if outcome.busy else usage).place(one_slot):
                yield Overlooked(kind.hosts, roomy[hidden[0].condition])


def may_stall(outcome: Outcome, cluster: Cluster) -> bool:
    overlooked = outcome.verdict == "runnable" and any(overlooked_counts(outcome, cluster))
    return overlooked or miscounted_quota(outcome, cluster) is not None
