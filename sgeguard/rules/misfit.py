"""Causes in the size of a request: slots and resources that no host has."""

from __future__ import annotations

from sgeguard.model.names import counted, listing
from sgeguard.model.objects import QUEUE_LIMITS
from sgeguard.model.values import number
from sgeguard.rules.case import Case, quota_rule, shown_value
from sgeguard.rules.rule import Findings, rule
from sgeguard.scheduler.limits import GATE, NO_MASTER, PER_SLOT


def _where(case: Case) -> str:
    if not case.best.limit.local:
        return "in all"
    return "on one host" if case.cause.offers.one_host or case.best.limit.counting != PER_SLOT else "across hosts"


def _supply(case: Case) -> str:
    limit, has = case.best.limit, case.amount(case.best.free)
    if _where(case) == "across hosts":
        return f"the hosts have enough for {case.cause.most_slots} of its {case.size} slots"
    holders = {
        **dict.fromkeys(("host", "load"), "the most any host has is"),
        "queue": f"queue {case.best.queue} allows",
    }
    return f"{holders.get(limit.layer, 'the cluster has')} {has}"


@rule("no-queues")
def no_queues(case: Case) -> Findings:
    """No queue has enough hosts for the job, or there is no queue at all.

    Why: A fresh installation has hosts but no queue, and every job waits.

    Example: `qconf -sql` answers "no cqueue list defined".

    Remedy: `sgeguard fix --cluster DIR` renders a complete set-up.
    """
    if case.about("hosts"):
        offers = case.cause.offers
        count = sum(len(kind.hosts) for kind in offers.kinds)
        if count:
            needed = offers.size // max(1, offers.per_host)
            yield case.found(f"the allocation_rule of PE {offers.pe} needs {needed} hosts, and there are {count}")
        else:
            yield case.found("there is no queue on any host", advice="`sgeguard fix --cluster DIR` renders a set-up")


@rule("too-many-slots")
def too_many_slots(case: Case) -> Findings:
    """The job needs more slots than its queues have, on one host or in all.

    Why: A slot is a CPU thread that Grid Engine may hand out, not a CUDA core. With `$pe_slots`, all must be on one
    host.

    Example: nnet2 asks for `-pe smp 16` by default, and the queue has `slots 2`.

    Remedy: Ask for fewer threads, or have `slots` raised to the hosts' core count.
    """
    if case.about("slots") and case.tier == "never":
        most, one_host = case.cause.most_slots, case.cause.offers.one_host
        has = f"the most any host has is {most}" if one_host and case.best.limit.local else f"at most {most} can be had"
        cores = max(
            (case.cluster.hosts[host].cores for host in case.cause.hosts if host in case.cluster.hosts), default=0
        )
        layers = {item.limit.layer for item in case.cause.shortfalls}
        settings = (
            f"{item.queue} has slots {item.free:g}"
            if item.limit.layer == "queue"
            else f"the {item.limit.layer}'s complex_values has slots={item.free:g}"
            for item in case.cause.shortfalls
        )
        yield case.found(
            f"it needs {counted(case.size, 'slot')} {'on one host' if one_host else 'in all'}, and {has}",
            listing(settings, 4) + (" on each host" if layers == {"queue"} else ""),
            f"a slot is a CPU thread, not a CUDA core; the largest of these hosts has {counted(cores, 'core')}"
            * bool(cores),
        )


@rule("pe-too-few-slots")
def pe_too_few_slots(case: Case) -> Findings:
    """The parallel environment's own `slots` is below the job's size.

    Why: It caps all its jobs together, and a new PE starts with 0.

    Example: `qconf -sp smp` shows `slots 0`.

    Remedy: `qconf -mattr pe slots 9999 smp`
    """
    if case.about("pe slots") and case.tier == "never":
        yield case.found(
            f"it needs {counted(case.size, 'slot')}, and PE {case.cause.offers.pe} has {case.best.free:g} in all"
        )


@rule("allocation-rule-mismatch")
def allocation_rule(case: Case) -> Findings:
    """The slot count is no multiple of the PE's fixed allocation rule.

    Why: `allocation_rule 4` places exactly four slots on each host.

    Example: `-pe mpi 6` with `allocation_rule 4`.

    Remedy: Ask for a multiple, or use a PE with `$pe_slots`.
    """
    if case.about("allocation_rule"):
        step = case.offered[0]
        yield case.found(
            f"it asks for -pe {case.request.pe} {case.request.slots}, and the allocation_rule of "
            f"{case.cause.offers.pe} takes only multiples of {step}"
        )


@rule("load-threshold-caps-slots")
def load_cap(case: Case) -> Findings:
    """So many slots would push a host past its load threshold, so the scheduler does not give them.

    Why: Each slot adds `job_load_adjustments` in advance. With the stock settings a host gives about 3.5 slots a core.

    Example: `-pe smp 16` in a 16-slot queue on two cores.

    Remedy: Ask for fewer slots, or have `load_thresholds` raised.
    """
    if case.about("load cap") or (case.about("state") and case.name == "load cap"):
        when = "even when idle" if case.about("load cap") else "at their present load"
        yield case.found(
            f"it needs {counted(case.size, 'slot')}, and load_thresholds let {case.hosts} give "
            f"{case.cause.most_slots} {when}"
        )


@rule("resource-not-offered")
def not_offered(case: Case) -> Findings:
    """A requested resource is defined as a complex, but nothing supplies it where the job may run.

    Why: Defining a complex only names it. A host, queue or `global` must also list it in `complex_values`.

    Example: `-l ram_free=2G` where no host has `ram_free`. For a parallel job, the scheduler prints no hint.

    Remedy: Have it added to the hosts' `complex_values`, or drop it from the request.
    """
    if case.about("resource") and all(item.limit.layer == "nowhere" for item in case.cause.shortfalls):
        sensed = any(case.name in host.loads for host in case.cluster.hosts.values())
        yield case.found(
            f"it asks for {case.name}={case.request.value(case.name)}, which no complex_values offers on {case.hosts}",
            "with max_reservation above 0, a load value alone does not count"
            * (sensed and bool(case.entry and case.entry.consumed)),
        )


def _is_counted(case: Case) -> bool:
    return case.about("resource") and case.tier == "never" and case.best.limit.counting not in (GATE, NO_MASTER)


@rule("gpu-counted-per-slot")
def gpu_per_slot(case: Case) -> Findings:
    """The GPU resource is consumed once for each slot, so threads multiply the request.

    Why: With `consumable YES`, `-l gpu=1 -pe smp 4` takes four GPUs. It waits for ever, or blocks cards that it
    never uses.

    Example: `qconf -sc` shows `gpu g INT <= YES YES 0 0`.

    Remedy: Make it `JOB` in the consumable column. `sgeguard fix --cluster DIR` renders that.
    """
    if (
        _is_counted(case)
        and case.cluster.counts_gpus(case.name)
        and case.multiplied
        and case.best.limit.need <= case.best.free
    ):
        each = case.best.limit.need
        yield case.found(
            f"it needs {counted(case.need, 'GPU')} {_where(case)}, since {case.name} is counted per slot, "
            f"and {f'the most any host has is {case.best.free:g}' if case.cause.offers.one_host else _supply(case)}",
            f"-l {case.name}={each:g} with -pe {case.request.pe} {case.size} asks for {each * case.size:g}",
        )


@rule("resource-too-large")
def too_large(case: Case) -> Findings:
    """The job asks for more of a consumable than any eligible host has in all.

    Why: qsub accepts such a job, and it waits for ever.

    Example: `-l gpu=4` where four GPUs are spread over two hosts.

    Remedy: Ask for what one host has. Mind that `consumable YES` multiplies the request by the slots.
    """
    if _is_counted(case):
        limit, need, has = case.best.limit, case.amount(case.need), case.amount(case.best.free)
        what = counted(case.need, "GPU") if case.cluster.counts_gpus(case.name) else f"{case.name}={need}"
        yield case.found(
            f"it needs {what} {_where(case)}, and {_supply(case)}",
            f"{case.name} is counted per slot: {case.amount(limit.need)} x {case.size} slots" * case.multiplied,
            f"the {limit.layer.replace('global', 'global host')}'s complex_values has {case.name}={has}"
            if limit.layer != "load"
            else f"complex_values declares more {case.name} than the host has",
        )


@rule("over-queue-limit")
def over_queue_limit(case: Case) -> Findings:
    """A requested limit is above what every eligible queue allows.

    Why: A queue takes only jobs whose `h_rt`, `h_vmem` and so on fit within its own.

    Example: `-l h_rt=48:0:0` where queues stop jobs at 12 hours.

    Remedy: Ask for less, or use a queue with a higher limit.
    """
    if case.about("resource") and case.name in QUEUE_LIMITS and case.best.limit.layer == "queue":
        asked = shown_value(case.cluster, case.request, case.name)
        yield case.found(
            f"it asks for {case.name}={asked}, and the limit in {case.queues} is {listing(case.offered, 3)}"
        )


@rule("resource-mismatch")
def mismatch(case: Case) -> Findings:
    """No eligible host has the value that the job asks for.

    Why: Configs copied from another site often name its architecture or its hosts.

    Example: `-l arch=lx26-amd64` on hosts that report `lx-amd64`.

    Remedy: Use this site's value, or drop the request.
    """
    if case.about("resource"):
        asked = case.request.value(case.name) or (case.entry.default if case.entry else "")
        has = listing(case.offered, 4)
        if case.entry and case.entry.type == "MEMORY":
            has = "at most " + case.amount(max(map(number, case.offered), default=0))
        exact = case.entry and case.entry.numeric and case.entry.relop == "=="
        yield case.found(
            f"it asks for {case.name}={asked}, "
            + (
                f"but could otherwise run only on {case.hosts}"
                if case.name == "hostname"
                else f"and the hosts have {has}"
            ),
            f"{case.name} must match exactly (relop ==); it is not an amount that jobs share" * bool(exact),
        )


@rule("over-quota")
def over_quota(case: Case) -> Findings:
    """The job alone exceeds a resource quota.

    Why: It waits for ever, even when its owner runs nothing else.

    Example: `-l gpu=2` under `limit users {*} to gpu=1`.

    Remedy: Ask for less, or have the quota raised.
    """
    if case.about("quota") and case.tier == "never":
        quota, name = quota_rule(case.cluster, case.cause.condition)
        if case.best.limit.counting == GATE:
            yield case.found(
                f"it asks for {name}={case.request.value(name)}, and quota {quota.label} limits "
                f"that to {case.offered[0]}",
                "this Grid Engine refuses any parallel job that names such a resource"
                * bool(case.request.pe and case.cluster.classic),
            )
        else:
            yield case.found(
                f"it needs {name}={case.amount(case.need)}, and quota {quota.label} allows "
                f"{case.amount(case.best.free)}",
                f"{name} is counted per slot" * (case.multiplied and name != "slots"),
            )


RULES = (
    *(no_queues, too_many_slots, pe_too_few_slots, allocation_rule, load_cap, not_offered, gpu_per_slot),
    *(too_large, over_queue_limit, mismatch, over_quota),
)
