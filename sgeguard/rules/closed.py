"""Causes in the state of queues that the job would otherwise fit."""

from __future__ import annotations

from sgeguard.model.names import fold_hosts, listing
from sgeguard.model.values import number
from sgeguard.rules.case import Case
from sgeguard.rules.rule import Findings, rule


def _in_state(case: Case, *names: str) -> bool:
    return case.about("state") and case.name in names


def _instances(case: Case) -> str:
    hosts = fold_hosts(host for item in case.cause.shortfalls for host in item.hosts)
    return f"{case.queues} on {hosts}" if hosts else "only with a queue"


def _reasons(case: Case, word: str) -> list[str]:
    """qstat's explanations of one state. A queue in several states has those of the others too."""
    names = (f"{item.queue}@{host}" for item in case.cause.shortfalls for host in item.hosts[:3])
    states = (case.cluster.states[name] for name in names if name in case.cluster.states)
    messages = (message for state in states for message in state.messages if word in message.lower())
    return list(dict.fromkeys(messages))[:3]


@rule("host-unreachable")
def unreachable(case: Case) -> Findings:
    """The hosts that would fit do not report to the master (state `u`).

    Why: The host is down, or its sge_execd is.

    Example: `qhost` shows `-` for the load.

    Remedy: Start the host, or sge_execd on it.
    """
    if _in_state(case, "unreachable"):
        yield case.found(
            f"it fits {_instances(case)}, where sge_execd is unreachable", advice="have sge_execd started there"
        )


@rule("queue-disabled")
def disabled(case: Case) -> Findings:
    """The queues that would fit are disabled or suspended (states `d`, `s` and `o`).

    Why: Someone closed them, usually for maintenance, and they stay closed until opened.

    Example: `qstat -f` shows `d`.

    Remedy: Once the reason is gone: `qmod -e QUEUE`, or `qmod -us QUEUE`.
    """
    if _in_state(case, "disabled", "suspended", "orphaned"):
        names = (f"{item.queue}@{host}" for item in case.cause.shortfalls for host in item.hosts)
        by_others = case.name == "suspended" and all("s" not in case.cluster.states[name].letters for name in names)
        why = "it is subordinate to another queue, and resumes when that one's jobs end" * by_others
        yield case.found(f"it fits {_instances(case)}, which is {case.name}", why)


@rule("queue-in-error")
def in_error(case: Case) -> Findings:
    """The queues that would fit are in error (state `E`).

    Why: A job failed to start for a reason blamed on the host, such as a failing prolog. The state never clears itself.

    Example: `qstat -f -explain E` names the job.

    Remedy: Mend what failed, then `qmod -cq QUEUE`.
    """
    if _in_state(case, "error"):
        advice = "the node's execd messages file says what failed; mend that first, or the error returns"
        yield case.found(
            f"it fits {_instances(case)}, which is in error state", *_reasons(case, "error"), advice=advice
        )


@rule("queue-ambiguous")
def ambiguous(case: Case) -> Findings:
    """Two host groups override the same attribute for one host (state `c`).

    Why: The instance takes no jobs, even if both give the same value. For `complex_values`, Son of Grid Engine sets no
    state, and uses the queue's default instead of either override.

    Example: `slots 8,[@gpu=4],[@big=16]` for a host in both groups.

    Remedy: Add an override for the host itself, which beats both.
    """
    if _in_state(case, "ambiguous"):
        hosts = {host for item in case.cause.shortfalls for host in item.hosts}
        twice = listing(name for each in case.cluster.instances if each.host in hosts for name in each.ambiguous)
        yield case.found(
            f"it fits {_instances(case)}, whose configuration is ambiguous",
            f"several of the host's groups override {twice}" * bool(twice),
            *_reasons(case, "ambiguous"),
        )


@rule("queue-calendar")
def calendar(case: Case) -> Findings:
    """A calendar has closed the queues that would fit, or closes them before the job would end.

    Why: Where reservations are in use, a job without `h_rt` is taken to run for ever, and so never fits before a
    closure.

    Example: A queue that is open only at night.

    Remedy: Wait for it to open, or give the job an `h_rt` that ends in time.
    """
    if _in_state(case, "calendar"):
        yield case.found(f"it fits {_instances(case)}, which its calendar has closed")
    elif case.about("closing"):
        closes = case.cluster.spell_time(max(item.limit.at for item in case.cause.shortfalls))
        yield case.found(
            f"the calendar of {case.queues} closes it at {closes}, before the job would end", _run_time(case)
        )


def _run_time(case: Case) -> str:
    limit = case.request.value("h_rt") or case.request.value("s_rt")
    default = case.cluster.scheduling.get("default_duration", "INFINITY")
    return f"its run time is {limit}" if limit else f"it has no h_rt, so the scheduler assumes {default}"


@rule("queue-overloaded")
def overloaded(case: Case) -> Findings:
    """The queues that would fit are in load alarm (states `a` and `A`).

    Why: A load threshold is reached. Jobs started in the last minutes count in advance, which qstat does not show.
    Nor does it show a suspend threshold under `nsuspend 0`.

    Example: `np_load_avg=1.75` on a host where a job runs more threads than it has slots.

    Remedy: Find what loads the host, or have `load_thresholds` raised.
    """
    if _in_state(case, "alarm"):
        hidden = f"{listing(case.offered)} is reached, which qstat hides for new jobs or with nsuspend 0"
        yield case.found(
            f"it fits {_instances(case)}, which is in load alarm",
            *_reasons(case, "threshold"),
            hidden * bool(case.offered),
            case.holders(),
        )


@rule("reserved-ahead")
def reserved(case: Case) -> Findings:
    """An advance reservation holds what the job needs, now or before it would end.

    Why: Hosts look idle, but a job without `h_rt` is taken to run into any future reservation.

    Example: `qrstat -u '*'` lists one for next week.

    Remedy: Give the job an `h_rt` that ends before it, or wait until it is over.
    """
    if case.about("reserved"):
        item, clock = case.cluster.reservations[case.name], case.cluster.spell_time
        yield case.found(
            f"reservation {item.id} of {item.owner} holds what it needs on {case.hosts} from "
            f"{clock(item.start)} to {clock(item.end)}",
            _run_time(case),
            case.holders(),
        )


@rule("load-value-too-low")
def load_value(case: Case) -> Findings:
    """A measured value, such as `mem_free`, is below the request just now.

    Why: The scheduler compares with what the host reports, whoever uses the rest. A per-slot consumable that is also
    in the host's `complex_values` must be free for all the job's slots there.

    Example: `-l mem_free=60G` on 64G hosts that have 50G free.

    Remedy: Ask for less, or wait. On an idle host, look for processes outside Grid Engine.
    """
    if case.about("load"):
        values = [case.cluster.hosts[host].loads.get(case.name) for host in case.cause.hosts]
        best = max(map(number, filter(None, values) if any(values) else case.offered))
        asked = case.request.value(case.name) or "its default"
        asked += f" for each of {case.slots_on_load} slots" * (case.slots_on_load > 1)
        yield case.found(
            f"it asks for {case.name}={asked}, and the best that {case.hosts} report now is {case.amount(best)}",
            case.holders(),
        )


RULES = (unreachable, disabled, in_error, ambiguous, calendar, overloaded, reserved, load_value)
