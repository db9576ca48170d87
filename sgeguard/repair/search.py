"""Searches for the smallest sets of remedies after which the scheduler model lets a job in."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Mapping
from itertools import count
from typing import NamedTuple

from sgeguard.model.change import Change
from sgeguard.model.job import Job
from sgeguard.model.node import Node
from sgeguard.model.request import Request
from sgeguard.model.submission import Submission
from sgeguard.repair.by_admin import admin_remedies
from sgeguard.repair.by_user import user_remedies
from sgeguard.repair.remedy import Remedy
from sgeguard.rules.case import Case
from sgeguard.rules.waiting import closures
from sgeguard.scheduler.admission import refusals
from sgeguard.scheduler.dispatch import Outcome, Scheduler
from sgeguard.scheduler.faults import may_stall

_MOST_STEPS = 6
_MOST_TRIES = 120
_MOST_PLANS = 3
# An admin's change rebuilds the model of every host, so a large cluster gets fewer of those tries.
_MOST_HOST_REBUILDS = 6000


class Plan(NamedTuple):
    """Remedies that together let the job in, and the outcome that proves it."""

    remedies: tuple[Remedy, ...]
    outcome: Outcome
    scheduler: Scheduler

    @property
    def changes(self) -> tuple[Change, ...]:
        return tuple(change for remedy in self.remedies for change in remedy.changes)

    @property
    def loosens_policy(self) -> bool:
        return any(remedy.loosens_policy for remedy in self.remedies)

    @property
    def cost(self) -> float:
        return sum(remedy.cost for remedy in self.remedies)

    def rank(self) -> tuple[bool, bool, float]:
        return self.loosens_policy, self.outcome.verdict != "runnable", self.cost


def _next_steps(plan: Plan, nodes: Mapping[str, Node]) -> Iterator[Remedy]:
    outcome, cluster = plan.outcome, plan.scheduler.cluster
    causes = [*outcome.causes[:1], *(closures(outcome) if outcome.verdict == "blocked" else ())]
    for cause in causes:
        case = Case(cause, outcome.verdict, outcome.request, cluster, {})
        yield from user_remedies(case)
        # Waiting one's turn is no fault of the configuration, unless it multiplies the request.
        yield from (r for r in admin_remedies(case, nodes) if outcome.verdict != "busy" or not r.loosens_policy)


def _judge(scheduler: Scheduler, request: Request, job: Job | None) -> Outcome:
    return scheduler.judge(request, scheduler.caps(job) if job else ())


def _altered(before: Request, after: Request) -> set[str]:
    names = {name for name, _ in (*before.resources, *after.resources) if before.value(name) != after.value(name)}
    return names | {field for field, old, new in zip(Request._fields, before, after) if old != new} - {"resources"}


def _extended(plan: Plan, remedy: Remedy, original: Request) -> tuple[Remedy, ...]:
    """A second change to one part of the request takes the place of the first."""
    parts = _altered(plan.outcome.request, remedy.request) if remedy.request else set()
    before = original
    for at, earlier in enumerate(plan.remedies):
        if earlier.request and _altered(before, earlier.request) == parts:
            was = "".join(earlier.summary.partition(", not ")[1:]) * (", not " in remedy.summary)
            summary = remedy.summary.partition(", not ")[0] + was
            remedy = remedy._replace(summary=summary, cost=max(remedy.cost, earlier.cost))
            return (*plan.remedies[:at], *plan.remedies[at + 1 :], remedy)
        before = earlier.request or before
    return (*plan.remedies, remedy)


def _best(plans: list[Plan]) -> list[Plan]:
    """The best that needs no admin, the best that does, and then others; none that merely adds to a better one."""
    ranked: list[Plan] = []
    for plan in sorted(plans, key=Plan.rank):
        steps = {remedy.summary for remedy in plan.remedies}
        if not any({remedy.summary for remedy in better.remedies} <= steps for better in ranked):
            ranked.append(plan)
    leaders = [next((plan for plan in ranked if bool(plan.changes) == by_admin), None) for by_admin in (False, True)]
    chosen = [plan for plan in leaders if plan]
    chosen += [plan for plan in ranked if not any(plan is other for other in chosen)]
    return sorted(chosen[:_MOST_PLANS], key=Plan.rank)


def find_plans(scheduler: Scheduler, request: Request, job: Job | None, nodes: Mapping[str, Node]) -> list[Plan]:
    """For a job that is merely busy, only plans that start it at once count."""
    start = Plan((), _judge(scheduler, request, job), scheduler)
    if not start.outcome.causes:
        return [start]
    enough = ("runnable",) if start.outcome.verdict == "busy" else ("runnable", "busy")
    already_refused = set(refusals(scheduler.cluster, Submission(request, {})))
    order, rebuilds = count(), max(3, _MOST_HOST_REBUILDS // (len(scheduler.cluster.hosts) + 1))
    frontier, seen, plans = [(0.0, next(order), start)], {(request, "")}, []
    while frontier and len(seen) < _MOST_TRIES:
        plan = heapq.heappop(frontier)[2]
        for remedy in _next_steps(plan, nodes):
            asked = remedy.request or plan.outcome.request
            key = (asked, repr((*plan.changes, *remedy.changes)) * bool(plan.changes or remedy.changes))
            rebuilds -= bool(remedy.changes)
            if key in seen or (remedy.changes and rebuilds < 0):
                continue
            seen.add(key)
            after = plan.scheduler.after(remedy.changes)
            step = Plan(_extended(plan, remedy, request), _judge(after, asked, job), after)
            if step.outcome.verdict in enough and may_stall(step.outcome, after.cluster):
                continue
            if step.outcome.verdict in enough:
                plans += [step] * (set(refusals(after.cluster, Submission(asked, {}))) <= already_refused)
            elif len(step.remedies) < _MOST_STEPS and _made_progress(plan.outcome, step.outcome):
                heapq.heappush(frontier, (len(step.outcome.causes) * 2 + step.cost, next(order), step))
    return _best(plans)


def _made_progress(before: Outcome, after: Outcome) -> bool:
    """The cause in hand is gone, or has given way to one of a milder tier."""
    standing = {"never": after.never, "blocked": (*after.never, *after.blocked), "busy": after.causes}[before.verdict]
    stuck = [cause for cause in standing if cause.condition == before.causes[0].condition]
    # Counting GPUs per job and then asking for fewer takes two steps on one cause.
    return not stuck or (
        before.causes[0].condition.kind in ("resource", "access", "quota") and len(standing) <= len(before.causes)
    )
