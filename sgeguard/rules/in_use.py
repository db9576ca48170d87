"""Causes that pass when running jobs end."""

from __future__ import annotations

from sgeguard.model.names import counted
from sgeguard.rules.case import Case, quota_rule
from sgeguard.rules.rule import Findings, rule


@rule("slots-in-use")
def slots_in_use(case: Case) -> Findings:
    """Running jobs hold the slots that the job needs.

    Why: Free GPUs are of no use while CPU jobs fill the GPU queue's slots.

    Example: Eight one-slot jobs in g.q, which has eight slots.

    Remedy: Wait for the blockers, or ask for fewer slots. Keep CPU jobs out of the GPU queue.
    """
    if case.about("slots", "pe slots", "in reservation"):
        where = {"pe slots": f"PE {case.cause.offers.pe}", "in reservation": f"reservation {case.name}"}
        place = where.get(case.cause.condition.kind, case.queues)
        yield case.found(
            f"it needs {counted(case.size, 'slot')} in {place}, and {case.cause.most_slots} can be had now",
            case.holders(),
        )


@rule("resource-in-use")
def resource_in_use(case: Case) -> Findings:
    """Running jobs hold the GPUs, memory or other consumable that the job needs.

    Why: The job fits the cluster, and starts when enough is given back.

    Example: Both GPUs of each host are taken.

    Remedy: Wait for the blockers. `sgeguard hosts` shows whether they use their GPUs.
    """
    if case.about("resource") and case.tier == "busy":
        limit = case.best.limit
        where = f"the most free on any of {case.hosts} is" if limit.local else "the cluster has free"
        yield case.found(
            f"it needs {case.name}={case.amount(case.need)}, and {where} {case.amount(case.best.free)} of "
            f"{case.amount(limit.capacity)}",
            f"{case.name} is counted per slot: {case.amount(limit.need)} x {case.size} slots" * case.multiplied,
            case.holders(),
        )


@rule("host-not-exclusive")
def exclusive(case: Case) -> Findings:
    """A job holds the hosts exclusively, or this job wants a host to itself and others run there.

    Why: An EXCL resource admits nobody else, however many slots are free.

    Example: `-l exclusive=true`

    Remedy: Wait for the blockers.
    """
    if case.about("exclusive"):
        wants = any(item.limit.counter and item.limit.counter[2] == "slots" for item in case.cause.shortfalls)
        message = (
            f"it wants a host to itself (-l {case.name}), and jobs run on {case.hosts}"
            if wants
            else f"other jobs have {case.hosts} to themselves (-l {case.name})"
        )
        yield case.found(message, case.holders())


@rule("quota-used-up")
def quota_used_up(case: Case) -> Findings:
    """Running jobs have used up a resource quota that applies to this job.

    Why: The cluster may have room, but not for this user, project or queue.

    Example: `limit users {*} to gpu=2`, and the owner already runs two GPU jobs.

    Remedy: Wait for the blockers. `qquota` shows the counters.
    """
    if case.about("quota"):
        quota, name = quota_rule(case.cluster, case.cause.condition)
        left = f"{case.amount(case.best.free)} of {case.amount(case.best.limit.capacity)}"
        yield case.found(
            f"it needs {name}={case.amount(case.need)}, and quota {quota.label} has {left} left", case.holders()
        )


@rule("queue-subordinated")
def subordinated(case: Case) -> Findings:
    """The queues that would fit are suspended while a superior queue is in use (state `S`).

    Why: A `subordinate_list` gives the other queue the host.

    Example: g.q has `subordinate_list all.q=1`, and a GPU job runs.

    Remedy: Wait for the blockers.
    """
    if case.about("subordinate"):
        superior = (case.best.limit.counter or ("", ""))[1]
        yield case.found(
            f"{case.queues} on {case.hosts} is subordinated to {superior}, which is in use", case.holders()
        )


@rule("running-limit-reached")
def running_limit(case: Case) -> Findings:
    """The owner or the array already runs as many tasks as is allowed.

    Why: `maxujobs` caps each user; `-tc` (queue.pl's `--max-jobs-run`) and `max_aj_instances` cap each array.

    Example: `-t 1-40 -tc 10` runs ten tasks at a time.

    Remedy: Wait, or raise `-tc` with qalter.
    """
    if case.about("tasks") and case.tier == "never":
        yield case.found("max_aj_instances is 0, which on this Grid Engine stops every job that has no -tc")
    elif case.about("tasks", "user jobs"):
        who, setting = ("the array", case.name) if case.about("tasks") else (case.request.owner, "maxujobs")
        yield case.found(
            f"{who} already runs as many as {setting} {case.best.limit.capacity + 1:g} allows", case.holders()
        )


RULES = (slots_in_use, resource_in_use, exclusive, quota_used_up, subordinated, running_limit)
