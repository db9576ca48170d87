"""What a job's owner could change with qalter. None of it drops a GPU request."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from sgeguard.model.names import counted
from sgeguard.model.objects import Complex
from sgeguard.model.values import number, spell, whole
from sgeguard.repair.remedy import Remedy
from sgeguard.rules.case import Case, shown_value
from sgeguard.scheduler.admission import usable_projects
from sgeguard.scheduler.limits import GATE, NO_MASTER
from sgeguard.scheduler.usage import PADDING_SECONDS

GPU_WORD = re.compile(r"gpu|cuda|^g\.q", re.I)
_MOST_CHOICES = 8
# A measured value moves, so a request set right at it would soon fail again.
_LOAD_MARGIN = 0.9


def _resized(case: Case, size: int) -> Iterator[Remedy]:
    if case.request.pe and 0 < size != case.size:
        summary = f"run with {counted(size, 'slot')}, not {case.request.slots}"
        yield Remedy(summary, 1 + abs(case.size - size) / case.size, case.request._replace(slots=str(size)))


def _other_pes(case: Case) -> Iterator[Remedy]:
    """A job that may need one host is never moved to a PE that could split it."""
    pes = case.cluster.all("pe")
    splits = pes.get(case.cause.offers.pe, {}).get("allocation_rule", "$pe_slots") != "$pe_slots"
    suitable = [name for name, pe in pes.items() if splits or pe.get("allocation_rule") == "$pe_slots"]
    for name in suitable[:_MOST_CHOICES] if case.request.pe else ():
        if name != case.cause.offers.pe:
            yield Remedy(f"use PE {name}", 1.2, case.request._replace(pe=name))


def _other_queues(case: Case) -> Iterator[Remedy]:
    request = case.request
    counts_gpus = any(case.cluster.counts_gpus(name) and number(value) for name, value in request.resources)
    # Where only the queue says "GPU", another kind of queue would take the GPU away.
    gpu_by_queue = not counts_gpus and any(map(GPU_WORD.search, request.queues))
    queues = [name for name in case.cluster.all("queue") if not gpu_by_queue or GPU_WORD.search(name)]
    for name in [name for name in queues if (name,) != request.queues][:_MOST_CHOICES] if request.queues else ():
        yield Remedy(f"use queue {name}", 1.3, request._replace(queues=(name,)))
    if request.master_queues and request.master_queues != (request.queues or ("*",)):
        yield Remedy(
            "let the master run in any of its queues", 1.3, request._replace(master_queues=request.queues or ("*",))
        )


def _smaller_amount(case: Case) -> float | None:
    """The largest value per request that would pass, for a resource that is an amount."""
    entry, best = case.entry, case.best
    if not entry or not entry.numeric or entry.relop != "<=" or entry.name == "slots" or best.limit.layer == "nowhere":
        return None
    if case.about("load"):
        loads = (case.cluster.hosts[host].loads.get(entry.name) for host in case.cause.hosts)
        return max(map(number, (*loads, *case.offered))) * _LOAD_MARGIN / case.slots_on_load
    if best.limit.layer == "load":
        return max((best.free, *map(number, case.offered))) * _LOAD_MARGIN / case.slots_on_load
    if best.limit.counting in (GATE, NO_MASTER):
        return max(map(number, case.offered), default=0)
    return best.free / case.times_counted


def _without_residue(amount: float, entry: Complex) -> str:
    """The amount, rounded down to what a float holds exactly.

    The master adds and subtracts floats, so a request such as 1.3G leaves a trace of itself in the counter, and a
    later job that needs all of it never starts.
    """
    if entry.type == "MEMORY" and math.isfinite(amount) and (megabytes := int(amount) >> 20):
        return f"{megabytes >> 10}G" if megabytes % 1024 == 0 or megabytes > 10240 else f"{megabytes}M"
    steps = 8 if entry.type == "DOUBLE" else 1
    return f"{math.floor(min(amount, 1e15) * steps) / steps:.15g}" if entry.type != "TIME" else entry.spell(amount)


def _other_value(case: Case) -> Iterator[Remedy]:
    request, entry = case.request, case.entry
    name = entry.name if entry else case.name
    asked = shown_value(case.cluster, request, name)
    is_gpu = case.cluster.counts_gpus(name) or bool(GPU_WORD.search(name))
    amount = _smaller_amount(case)
    if entry and amount is not None:
        written = _without_residue(amount, entry)
        amount = number(written)
        before = number(asked or entry.default)
        if 0 < amount < before:
            summary = f"ask for {name}={written}, not {asked or entry.default}"
            yield Remedy(summary, 2 + is_gpu - amount / before, request.with_resource(name, written))
    elif entry and entry.relop == "==" and name != "hostname" and case.about("resource"):
        for value in case.offered[:2]:
            if not is_gpu or not entry.numeric:
                yield Remedy(f"ask for {name}={value}, not {asked}", 1.1 + is_gpu, request.with_resource(name, value))
    if asked is not None and not (is_gpu and asked != "0"):
        yield Remedy(f"drop {name}={asked}", 1.4 if amount is None else 2.1, request.with_resource(name, None))


def _forced(case: Case) -> Iterator[Remedy]:
    entry = case.entry
    holders = (*(case.cluster.hosts[host] for host in case.cause.hosts[:1]), case.cluster.global_host)
    layers = [
        *(i.values for host in case.cause.hosts[:1] for i in case.cluster.instances_on[host]),
        *(h.values for h in holders),
    ]
    offered = [values[case.name] for values in layers if case.name in values]
    limits = [
        i.attributes[case.name]
        for host in case.cause.hosts[:1]
        for i in case.cluster.instances_on[host]
        if case.name in i.attributes
    ]
    if entry and limits:
        # Zero would end the job at once, so ask for the most that the queue allows.
        values = [
            limit if math.isfinite(number(limit)) else "24:00:00" if entry.type == "TIME" else "4G" for limit in limits
        ]
    else:
        values = ["0"] if entry and entry.consumed else [*offered, "*" if entry and not entry.numeric else "0"]
    for value in list(dict.fromkeys(values))[:2]:
        yield Remedy(f"ask for {case.name}={value}", 1, case.request.with_resource(case.name, value))


def _shorter_run(case: Case) -> Iterator[Remedy]:
    seconds = max(item.limit.at for item in case.cause.shortfalls) - case.cluster.now - PADDING_SECONDS
    # Rounded well down, so that the fix still holds by the time it is run.
    unit = 86400 if seconds > 3 * 86400 else 3600 if seconds > 3 * 3600 else 600
    if (limit := (seconds - 300) // unit * unit) > 0:
        yield Remedy(
            f"stop after {spell(limit, 'TIME')}", 1.5, case.request.with_resource("h_rt", spell(limit, "TIME"))
        )


def user_remedies(case: Case) -> Iterator[Remedy]:
    request = case.request
    if case.about("allocation_rule"):
        step = whole(case.offered[0])
        for size in (case.size // step * step, (case.size // step + 1) * step):
            yield from _resized(case, size)
    elif request.pe and not case.about("pe gone"):
        yield from _resized(case, case.cause.most_slots)
    if case.about("resource", "load", "quota") and case.cause.shortfalls:
        yield from _other_value(case)
    elif case.about("forced"):
        yield from _forced(case)
    elif case.about("closing", "reserved") and case.cause.shortfalls:
        yield from _shorter_run(case)
    if case.about("project") or (case.about("quota") and request.project):
        for project in usable_projects(case.cluster, request)[:_MOST_CHOICES]:
            yield Remedy(f"run in project {project}", 1.1, request._replace(project=project))
        without = request._replace(project="")
        if request.project and not case.cluster.canonical(without).project:
            yield Remedy(f"leave project {request.project}", 1.4, without)
    if case.about("pe gone", "pe_list", "pe slots", "allocation_rule", "access", "hosts"):
        yield from _other_pes(case)
    yield from _other_queues(case)
    if request.value("hostname") and not case.about("resource"):
        yield Remedy(f"drop hostname={request.value('hostname')}", 1.5, request.with_resource("hostname", None))
