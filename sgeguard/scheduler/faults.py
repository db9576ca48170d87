"""Where Son of Grid Engine may keep a job waiting although it fits.

Each fault turns on the order in which hosts are visited, which moves with their load. So the verdict stands.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from sgeguard.model.cluster import Cluster
from sgeguard.model.objects import QuotaRule
from sgeguard.scheduler.dispatch import Outcome
from sgeguard.scheduler.greedy import may_be_missed
from sgeguard.scheduler.limits import GATE, MASTER_ALONE, PER_JOB, HostKind, Limit, QueueOffer
from sgeguard.scheduler.placement import Placer, left
from sgeguard.scheduler.quotas import matching_rules
from sgeguard.scheduler.usage import IDLE, Usage


class Overlooked(NamedTuple):
    """A host's count that is used up, and the count in another layer that hides it."""

    hosts: tuple[str, ...]
    hidden_by: Limit


class Miscounted(NamedTuple):
    """A quota rule that fails on some hosts: because it is `full` there, or else because of the job's -l."""

    rule: QuotaRule
    hosts: tuple[str, ...]
    full: bool


def _covers_all(rule: QuotaRule, scope: str) -> bool:
    entries = rule.filters[scope].entries if scope in rule.filters else ("*",)
    return "*" in entries and not any(entry.startswith("!") for entry in entries)


def _shared_fate(rule: QuotaRule, counter: str, queue: str, host: str) -> tuple[object, ...]:
    """What the scheduler gives up on when a rule fails in one instance. It mistakes `{*}` for a plain `*`."""
    each_queue, each_host = (scope in rule.filters and rule.filters[scope].each for scope in ("queues", "hosts"))
    every_queue, every_host = _covers_all(rule, "queues"), _covers_all(rule, "hosts")
    if every_queue == every_host:
        return counter, each_host and host
    return rule.label, (each_queue and queue) if every_host else (each_host and host)


def _fails_on_own_values(queue: QueueOffer) -> bool:
    """Whether an instance gets as far as the quotas, where a parallel job's hostname or h_rt is tested again."""
    gates = [(limit.layer, limit.condition.kind) for limit in queue.limits if limit.counting == GATE]
    return ("queue", "resource") in gates and set(gates) <= {("queue", "resource"), ("nowhere", "resource")}


def miscounted_quota(outcome: Outcome, cluster: Cluster) -> Miscounted | None:
    """A quota whose failure in one place may be held against a place where the job fits."""
    request, offers = outcome.request, outcome.offers
    if not (cluster.classic and cluster.quotas) or outcome.never or request.reservation:
        return None
    ruled_out: dict[tuple[object, ...], Miscounted] = {}
    used_up: dict[tuple[object, ...], Miscounted] = {}
    needed = set()
    for kind in offers.kinds:
        host = kind.hosts[0]
        for queue in kind.queues:
            open_ = not any(limit.counting == GATE for limit in queue.limits)
            for rule, counter, _ in matching_rules(cluster, request, offers.pe, queue.queue, host):
                fate = _shared_fate(rule, counter, queue.queue, host)
                own = (x for x in queue.limits if x.counter and x.counter[:2] == ("quota", counter))
                full = any(left(limit, host, outcome.usage) < limit.need for limit in own)
                if offers.pe and _fails_on_own_values(queue):
                    ruled_out.setdefault(fate, Miscounted(rule, kind.hosts, False))
                elif full and open_:
                    used_up.setdefault(fate, Miscounted(rule, kind.hosts, True))
                elif open_:
                    needed.add(fate)
    # A full quota empties in time. The job's own values then still fail, so that is the fault to tell of.
    lasting = next((failure for fate, failure in ruled_out.items() if fate in needed or fate in used_up), None)
    return lasting or next((failure for fate, failure in used_up.items() if fate in needed), None)


def overlooked_counts(outcome: Outcome, cluster: Cluster, usage: Usage) -> Iterator[Overlooked]:
    """Hosts that the scheduler may choose on every run, and the master then refuse.

    It takes a host's exhausted JOB consumable for one that the host does not define, so another layer's count passes.
    """
    exposed = cluster.classic and outcome.request.pe and not (outcome.never or outcome.blocked)
    for kind in outcome.offers.kinds if exposed else ():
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


def order_matters(outcome: Outcome) -> bool:
    """A busy job is judged on the emptied cluster."""
    if outcome.never or outcome.blocked:
        return False
    return may_be_missed(outcome.offers, Placer(IDLE if outcome.busy else outcome.usage))


def may_stall(outcome: Outcome, cluster: Cluster) -> bool:
    """Whether the outcome is too unsure for a fix. A job that queues is held only to the faults that last."""
    overlooked = any(overlooked_counts(outcome, cluster, IDLE if outcome.busy else outcome.usage))
    miscounted = miscounted_quota(outcome, cluster)
    # A queue that only -masterq selects takes other slots, or not, by the order of the hosts.
    grants = outcome.grants or Placer(IDLE).place(outcome.offers) or ()
    strays = any(limit.counting == MASTER_ALONE for grant in grants[1:] for limit in grant.offer.limits)
    lasting_miscount = bool(miscounted and not (miscounted.full and outcome.busy))
    return overlooked or strays or lasting_miscount or order_matters(outcome)
