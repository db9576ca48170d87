"""Puts together the answer for one job: verdict, findings, conditions and fixes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sgeguard.commands.answers import headline, scheduler_says, subject_of
from sgeguard.commands.watch import describe_running, watch
from sgeguard.model.job import Job, Tasks
from sgeguard.model.report import VERDICTS, Finding, Fix, JobReport, NotChecked, TaskVerdict, by_severity
from sgeguard.model.snapshot import Evidence
from sgeguard.model.values import spell_tasks, task_ranges
from sgeguard.repair.fixes import proven_fixes, release
from sgeguard.rules import failed, held, partial
from sgeguard.rules.failed import Failure
from sgeguard.rules.held import Held, Root
from sgeguard.rules.origins import origins_of
from sgeguard.rules.partial import Hearsay, implied_verdict, keeps_reasons, objects_to
from sgeguard.rules.rule import apply_all, apply_first
from sgeguard.rules.site import Judgement, Site
from sgeguard.rules.waiting import cause_findings, condition_table

_MOST_ROOTS = 5


class _Part(NamedTuple):
    tasks: Tasks
    verdict: str
    findings: Sequence[Finding]


def narrowed(job: Job, task: str) -> Job | None:
    """The job with only that task, or None if it is not listed."""
    if not task or (task == "1" and not any(tasks.ids for tasks in job.tasks)):
        return job
    holding = [tasks for tasks in job.tasks if any(int(task) in part for part in task_ranges(tasks.ids))]
    errors = tuple(error for error in job.errors if error[0] == task)
    return replace(job, tasks=(holding[0]._replace(ids=task),), errors=errors) if holding else None


class Doctor:
    """`brief` leaves out fixes, tables and samples, as a survey of many jobs must."""

    def __init__(self, site: Site, evidence: Evidence, host: str = "", brief: bool = False) -> None:
        self.site, self.evidence, self.cluster = site, evidence, site.cluster
        self.host, self.brief = host, brief
        self.gaps: list[NotChecked] = []
        self._findings: dict[object, list[Finding]] = {}

    def judgement(self, job: Job) -> Judgement:
        if not job.request_known:
            return Judgement(None)
        judgement = self.site.judge(job.request, job, self.host)
        hidden_causes = self.cluster.unseen & {"quotas", "scheduler", "queue settings"}
        doubted = (objects_to(job) and self.cluster.unseen) or (hidden_causes and not keeps_reasons(job))
        if judgement.outcome and judgement.outcome.verdict == "runnable" and (doubted or job.unmodelled):
            return Judgement(None)
        return judgement

    def _placement(self, job: Job) -> tuple[str, list[Finding]]:
        outcome, supposed, _ = self.judgement(job)
        if outcome is None:
            guesses = [(guess, item) for guess, each in supposed for item in cause_findings(each, self.cluster, {})]
            return implied_verdict(job) or "unknown", apply_all(partial.RULES, Hearsay(job, self.cluster, guesses))
        key = (outcome, job.home, job.submitted_from, "/q/" in job.script)
        if key not in self._findings:
            self._findings[key] = cause_findings(outcome, self.cluster, origins_of(self.site, job))
        return outcome.verdict, self._findings[key]

    def _roots(self, job: Job) -> Iterator[Root]:
        """Follows dependencies to the jobs that wait for no other, without recursion: chains can be long."""
        parents: dict[str, str] = {}
        pending = [(name, job.id) for name in (*job.predecessors, *job.array_predecessors)[::-1]]
        finished: set[str] = set()

        def chain(name: str) -> list[str]:
            names = []
            while name != job.id:
                names.append(name)
                name = parents[name]
            return names[::-1]

        while pending:
            name, parent = pending.pop()
            if not parent:
                finished.add(name)
            elif name == job.id or (name in parents and name not in finished):
                yield Root([*chain(parent), name], None)
            elif name not in parents:
                parents[name] = parent
                other = self.cluster.jobs.get(name)
                further = (*other.predecessors, *other.array_predecessors) if other and other.waiting else ()
                pending += [(name, ""), *((each, name) for each in further[::-1])]
                if other is None:
                    yield Root(chain(name), None)
                elif not further or self._stuck_itself(other):
                    alone = replace(other, predecessors=(), array_predecessors=(), tasks=_unheld(other, bool(further)))
                    yield Root(chain(name), Doctor(self.site, self.evidence, brief=True).report(alone))

    def _stuck_itself(self, job: Job) -> bool:
        outcome = self.judgement(job).outcome
        return bool(outcome and outcome.never) or any(tasks.holds or "E" in tasks.state for tasks in job.tasks)

    def _failures(self, job: Job, tasks: Tasks) -> list[Failure]:
        ranges = task_ranges(tasks.ids)
        own = [
            reason for task, reason in job.errors if not ranges or not task or any(int(task) in part for part in ranges)
        ]
        seen = {piece.subject: piece.text == "exists" for piece in self.evidence.snapshot.of("cwd")}
        return [Failure(job, reason, seen.get(job.id)) for reason in own or [""]] if "E" in tasks.state else []

    def _part(self, job: Job, tasks: Tasks, roots: Sequence[Root]) -> _Part:
        if tasks.running:
            findings, gaps = ([], []) if self.brief else watch(self.evidence, job, tasks)
            self.gaps += gaps
            return _Part(tasks, "running", findings)
        verdict, findings = self._placement(job)
        errors = [item for failure in self._failures(job, tasks) for item in apply_first(failed.RULES, failure)]
        holds = apply_all(
            held.RULES, Held(job, tasks, self.cluster, roots if "h" in tasks.state or not job.tasks else ())
        )
        if errors or holds:
            # How busy the cluster is now says nothing about a job that is not being tried.
            lasting = findings if verdict in ("never", "blocked") else []
            return _Part(tasks, "error" if errors else "held", [*errors, *holds, *lasting])
        return _Part(tasks, verdict, findings)

    def _fixes(self, job: Job, parts: Sequence[_Part], roots: Sequence[Root]) -> list[Fix]:
        waiting = [part.tasks for part in parts if not part.tasks.running]
        first = release(job, self.cluster, waiting, [each for tasks in waiting for each in self._failures(job, tasks)])
        outcome = self.judgement(job).outcome
        if first is None or outcome is None or not waiting or self.host:
            return []
        if not roots:
            return proven_fixes(self.site, job.request, job, origins_of(self.site, job), self.evidence.nodes, first)
        stuck = [root.chain[-1] for root in roots if not root.report or root.report.verdict in VERDICTS[:6]]
        other = self.cluster.jobs.get(stuck[0]) if len(stuck) == 1 and stuck[0] != job.id else None
        if not other or other.predecessors or first.commands or outcome.never or outcome.blocked:
            return []
        return [
            fix._replace(
                summary=f"for job {other.id}: {fix.summary}",
                outcome=f"starts once job {other.id} has run",
                starts_now=False,
            )
            for fix in Doctor(self.site, self.evidence).report(other).fixes
        ]

    def report(self, job: Job, label: str = "") -> JobReport:
        found = {tuple(root.chain): root for root in self._roots(job)}.values()
        roots = sorted(found, key=lambda root: VERDICTS.index(root.report.verdict) if root.report else -1)[:_MOST_ROOTS]
        unlisted = Tasks("", "Eqw" if implied_verdict(job) == "error" and job.errors else "qw")
        # qstat -j alone lists only the tasks that have started, though its messages show that others wait.
        groups = [
            *job.tasks,
            *[unlisted] * (not job.tasks or (not self.cluster.states and not job.waiting and bool(job.messages))),
        ]
        parts = sorted(
            (self._part(job, tasks, roots) for tasks in groups), key=lambda part: VERDICTS.index(part.verdict)
        )
        verdict = parts[0].verdict
        findings = list(
            {(item.code, item.message): item for part in parts for item in by_severity(part.findings)}.values()
        )
        outcome = self.judgement(job).outcome if verdict in ("never", "blocked", "busy", "runnable") else None
        by_verdict: dict[str, list[range]] = {}
        for part in parts:
            by_verdict.setdefault(part.verdict, []).extend(task_ranges(part.tasks.ids))
        holds = [item for item in parts[0].findings if item.code in {each.code for each in held.RULES}]
        leading = by_severity(holds if verdict == "held" and holds else parts[0].findings)
        where = f" on {self.host}" if self.host and outcome else ""
        latest = outcome.latest_start if outcome else None
        return JobReport(
            job.id or None,
            job.request.owner or None,
            verdict,
            headline(subject_of(label or job.id, job.name), verdict, leading, self._plainly(job, parts[0]), where),
            job.name or None,
            findings,
            outcome.blockers if outcome else (),
            self.cluster.spell_time(latest) if latest else None,
            tasks=[TaskVerdict(spell_tasks(ranges), each) for each, ranges in by_verdict.items() if ranges],
            fixes=() if self.brief else self._fixes(job, parts, roots),
            conditions=condition_table(outcome, self.cluster) if outcome and outcome.causes and not self.brief else (),
            scheduler_says=scheduler_says(job, outcome) if outcome and not self.brief else (),
        )

    def _plainly(self, job: Job, part: _Part) -> str:
        """What there is to say where nothing is wrong."""
        if part.verdict == "running":
            return describe_running(self.evidence, job, part.tasks)
        if part.verdict == "runnable":
            interval = self.cluster.scheduling.get("schedule_interval")
            return (
                "it waits only for the next scheduler run"
                + f" (every {interval})" * bool(interval)
                + ", or behind other waiting jobs"
            )
        return "" if job.request_known or not job.id else f"`qstat -j {job.id}` would show what it asks for"


def _unheld(job: Job, by_dependency: bool) -> tuple[Tasks, ...]:
    """Its tasks without the `h` that only its dependencies put there."""
    return tuple(t._replace(state=t.state.replace("h", "")) if by_dependency and not t.holds else t for t in job.tasks)
