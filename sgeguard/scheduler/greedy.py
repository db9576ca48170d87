"""Whether the scheduler finds a placement that exists. It takes slots as it meets them, and never goes back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import permutations

from sgeguard.scheduler.limits import NO_MASTER, PER_JOB, HostKind, Limit, Offers, QueueOffer
from sgeguard.scheduler.placement import Grant, Placer, Taken

_MOST_KINDS_PERMUTED = 4


class _Harvest:
    """The slots gathered so far in one walk over the hosts."""

    def __init__(self, placer: Placer, offers: Offers) -> None:
        self.placer, self.offers = placer, offers
        self.taken: Taken = {}
        self.missing, self.has_master = offers.size, False

    def _take(self, host: str, queues: Sequence[QueueOffer]) -> bool:
        wanted = self.offers.per_host or (1 if self.offers.round_robin else self.missing)
        grants, total, has_master = [], 0, self.has_master
        for offer in queues:
            slots = 0 if has_master else self.placer.room(offer, host, wanted - total, True, self.taken)
            has_master = has_master or slots > 0
            # The last slot is kept for the master.
            others = min(wanted, self.missing - (not has_master)) - total
            slots = slots or self.placer.room(offer, host, others, False, self.taken)
            grants.append(Grant(host, offer, slots))
            self.placer.debit(grants[-1], self.taken, 1)
            total += slots
        if total < (self.offers.per_host or 1):
            for grant in grants:
                self.placer.debit(grant, self.taken, -1)
            return False
        self.missing, self.has_master = self.missing - total, has_master
        return True

    def succeeds(self, kinds: Sequence[HostKind], step: int) -> bool:
        hosts = [(host, kind.queues[::step]) for kind in kinds for host in kind.hosts]
        while hosts and self.missing:
            giving = [each for each in hosts if self.missing and self._take(*each)]
            hosts = giving if self.offers.round_robin else []
        return not self.missing


def _sets_queues_apart(limit: Limit) -> bool:
    """Without such a limit, one slot is as good as another, and any order will do."""
    if limit.layer == "quota":
        return not limit.local
    return limit.layer == "queue" and limit.counting in (NO_MASTER, PER_JOB)


def _orders(kinds: list[HostKind]) -> Iterator[Sequence[HostKind]]:
    yield from permutations(kinds) if len(kinds) <= _MOST_KINDS_PERMUTED else (kinds, kinds[::-1])


def may_be_missed(offers: Offers, placer: Placer) -> bool:
    """For offers that hold a placement: whether some order of the hosts and queues does not lead to one."""
    limits = (limit for kind in offers.kinds for queue in kind.queues for limit in queue.limits)
    if offers.one_host or not any(map(_sets_queues_apart, limits)):
        return False
    orders = _orders(placer.contributing(offers))
    return not all(_Harvest(placer, offers).succeeds(kinds, step) for kinds in orders for step in (1, -1))
