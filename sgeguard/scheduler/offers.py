"""Works out what each host offers a request, once for each kind of host."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from functools import cached_property

from sgeguard.model.cluster import Cluster
from sgeguard.model.objects import Attributes, Host, Instance
from sgeguard.model.request import Request
from sgeguard.scheduler.eligibility import allocation, eligibility_limits, is_round_robin, pe_limits, selects_host
from sgeguard.scheduler.limits import CEILING, PER_SLOT, Condition, HostKind, Limit, Offers, QueueOffer
from sgeguard.scheduler.quotas import CountedWith, covers_host, limit_on
from sgeguard.scheduler.resources import ResourceMatcher, lasting_load, satisfies
from sgeguard.scheduler.states import States
from sgeguard.scheduler.usage import Usage, measure_usage

_HOST_POLICY = ("complex_values", "shown values", "user_lists", "xuser_lists", "projects", "xprojects")
_MOVED_BY_JOBS = ("mem_free", "virtual_free", "swap_free", "mem_used", "cpu", "load_avg", "np_load_avg")
_Column = tuple[Hashable, ...]


def _numbered(signatures: Iterator[Hashable]) -> _Column:
    numbers: dict[Hashable, int] = {}
    return tuple(numbers.setdefault(signature, len(numbers)) for signature in signatures)


class Market:
    """Hosts are of one kind when every column, one value a host, agrees for them."""

    def __init__(self, cluster: Cluster, counted_with: CountedWith) -> None:
        self.cluster, self.counted_with = cluster, counted_with
        self.states = States(cluster)
        self.hosts = [host for host in cluster.hosts.values() if host.name in cluster.instances_on]
        self._columns: dict[Hashable, _Column] = {}
        self._kinds: dict[Hashable, list[tuple[str, ...]]] = {}

    @cached_property
    def usage(self) -> Usage:
        return measure_usage(self.cluster, self.counted_with)

    @cached_property
    def _configured(self) -> _Column:
        cluster = self.cluster
        rules = [rule for rules in cluster.quotas for rule in rules if "hosts" in rule.filters]
        formulas = {formula for rule in rules for formula in rule.limits.values() if "$" in formula}
        forced = [name for name, entry in cluster.complexes.items() if entry.requestable == "FORCED"]
        reserved = {name.partition("@")[2] for item in cluster.reservations.values() for name in item.slots}
        return _numbered(
            (
                tuple(map(host.attributes.get, _HOST_POLICY)),
                tuple((instance.queue, id(instance.attributes)) for instance in cluster.instances_on[host.name]),
                tuple(covers_host(cluster, rule, host.name) for rule in rules),
                tuple(limit_on(cluster, formula, host.name) for formula in formulas),
                tuple(name in host.loads for name in forced),
                self.states.load_cap(host, live=False),
                host.name in reserved and host.name,
            )
            for host in self.hosts
        )

    @cached_property
    def _present(self) -> _Column:
        held: dict[str, list[Hashable]] = {}
        for (counter, host), holders in self.usage.holders.items():
            held.setdefault(host, []).append((counter, tuple(sorted(holders.values()))))
        return _numbered(
            (
                frozenset(held.get(host.name, ())),
                tuple(self.states.closures(host, instance) for instance in self.cluster.instances_on[host.name]),
                self.states.load_cap(host, live=True),
            )
            for host in self.hosts
        )

    def _trait(self, host: Host, name: str, value: str, matcher: ResourceMatcher) -> Hashable:
        """How one request treats one host, where that turns on its name or its load values."""
        if name == "@":
            return selects_host(self.cluster, value, host.name)
        entry = self.cluster.complexes[name]
        if name == "hostname":
            return satisfies(entry, value, host.name)
        if name not in host.loads:
            return "mem_free" in host.loads, bool(host.loads), self.cluster.unreachable(host.name)
        best = lasting_load(entry, host.loads)
        suits = best is None or satisfies(entry, value, best)
        suits_now = matcher.live and satisfies(entry, value, host.loads[name])
        slots = name in matcher.amounts and matcher.slots_by_load(entry, host.values, host.loads)
        return suits, not suits and not entry.numeric and best, suits_now, slots

    @cached_property
    def _reported(self) -> frozenset[str]:
        return frozenset().union(*(host.loads for host in self.hosts), ["hostname"]) & self.cluster.complexes.keys()

    def _hosts_by_kind(self, matcher: ResourceMatcher) -> list[tuple[str, ...]]:
        request = matcher.request
        asked = {**{name: str(amount) for name, amount in matcher.amounts.items()}, **matcher.asked}
        traits = [(name, value) for name, value in asked.items() if name in self._reported]
        traits += [
            ("@", entry.partition("@")[2]) for entry in (*request.queues, *request.master_queues) if "@" in entry
        ]
        per_slot = any(name in matcher.amounts for name, _ in traits)
        live = matcher.live
        mode = (live, per_slot and matcher.span)
        key = (mode, *traits)
        if key not in self._kinds:
            for trait in traits:
                if (mode, trait) not in self._columns:
                    self._columns[mode, trait] = tuple(self._trait(host, *trait, matcher) for host in self.hosts)
            columns = [self._configured, *([self._present] if live else []), *(self._columns[mode, t] for t in traits)]
            kinds: dict[Hashable, list[str]] = {}
            for host, signature in zip(self.hosts, zip(*columns)):
                kinds.setdefault(signature, []).append(host.name)
            self._kinds[key] = [tuple(hosts) for hosts in kinds.values()]
        return self._kinds[key]

    def _passing(self, request: Request, host: Host, instance: Instance, limits: list[Limit]) -> Iterator[Limit]:
        yield from self.states.closures(host, instance)
        if request.pe and (cap := self.states.load_cap(host, live=True)) < math.inf:
            yield Limit(Condition("state", "load cap"), "host", PER_SLOT, 1, cap)
        if not request.reservation:
            yield from self.states.closing_calendar(request, instance)
            yield from self.states.reserved_ahead(request, host.name, limits)

    def _recovering(self, limit: Limit, host: Host) -> Limit:
        """A load value that jobs use up recovers when those on the host end. Nothing is known to move any other."""
        if limit.condition.kind != "load" or limit.layer != "host":
            return limit
        name = limit.condition.name
        moved_by_any = name in _MOVED_BY_JOBS or self.cluster.counts_gpus(name) or self.cluster.complexes[name].assumed
        counter = ("host", "", "slots" if moved_by_any else name)
        waiting = limit._replace(counting=CEILING, capacity=0, counter=counter, spare=int(limit.capacity))
        return waiting if self.usage.used(waiting.key(host.name)) else limit

    def _queue_offer(
        self, matcher: ResourceMatcher, host: Host, instance: Instance, pe: str, shared: list[Limit]
    ) -> QueueOffer:
        request = matcher.request
        limits = [*eligibility_limits(self.cluster, request, host, instance, pe), *shared]
        limits += (self._recovering(limit, host) for limit in matcher.limits(host, instance))
        if request.reservation:
            limits += matcher.reservation_limits(host, instance)
        else:
            limits += matcher.quota_limits(host, instance, pe)
        if pe and (cap := self.states.load_cap(host, live=False)) < math.inf:
            limits.append(Limit(Condition("load cap"), "host", PER_SLOT, 1, cap))
        if matcher.live:
            limits += list(self._passing(request, host, instance, limits))
        return QueueOffer(instance.queue, tuple(limits))

    def offers(self, request: Request, pe: tuple[str, Attributes], live: bool, caps: tuple[Limit, ...] = ()) -> Offers:
        """With `live`, also the limits of this moment. `caps` are limits on the job as a whole."""
        name, attributes = pe
        shared = [*pe_limits(self.cluster, request, name, attributes), *caps] if name else list(caps)
        size, per_host = (allocation(request, attributes) or (request.least_slots, 0)) if name else (1, 1)
        matcher = ResourceMatcher(self.cluster, request, live, per_host or size)
        kinds = []
        for hosts in self._hosts_by_kind(matcher):
            host = self.cluster.hosts[hosts[0]]
            instances = self.cluster.instances_on[host.name]
            queues = tuple(self._queue_offer(matcher, host, instance, name, shared) for instance in instances)
            # A host group that was not read stands for any number of hosts.
            unread = tuple(f"{hosts[0]} ({n})" for n in range(1, min(size, 5000))) if hosts[0].startswith("@") else ()
            kinds.append(HostKind(hosts + (() if per_host == size else unread), queues))
        return Offers(name, size, per_host, tuple(kinds), is_round_robin(attributes))
