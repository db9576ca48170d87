"""sgeguard why: why jobs wait, failed, or run badly."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from sgeguard.collect.gridengine import Interest
from sgeguard.commands.diagnose import Doctor, narrowed
from sgeguard.commands.gather import gather, probe
from sgeguard.commands.history import ended_report, experiment_reports
from sgeguard.commands.hosts import host_report
from sgeguard.commands.options import Options
from sgeguard.kaldi.experiment import read_experiment
from sgeguard.model.errors import GuardError
from sgeguard.model.job import Job
from sgeguard.model.names import counted, listing, natural_order, nearest
from sgeguard.model.report import JobGroup, JobReport, Report
from sgeguard.model.snapshot import Evidence
from sgeguard.parse.job_text import is_general
from sgeguard.parse.messages import explain_message
from sgeguard.rules.holders import spool_name
from sgeguard.rules.hosts import unprobed
from sgeguard.rules.partial import implied_verdict, unseen_parts
from sgeguard.rules.site import Site
from sgeguard.rules.unmodelled import dispatch_gaps

_JOB = re.compile(r"[0-9]{1,10}(\.[0-9]{1,10})?")
_MOST_WATCHED = 64
_MOST_IN_FULL = 5
_COUNTED_AS = {"never": "can never start", "busy": "in line", "error": "in error", "unknown": "undecided"}


def _quoted_jobs(evidence: Evidence) -> dict[str, Job]:
    """The listed jobs, with loose messages given to the job that they name, to the only one, or to a nameless one."""
    jobs = dict(evidence.cluster.jobs)
    waiting = [job.id for job in jobs.values() if job.waiting]
    owner = waiting[0] if len(waiting) == 1 else ""
    for text in evidence.loose_messages:
        named, known = re.match(r"Job (\d+) ", text), explain_message(text)
        refused = known and known.implies == "rejected" and not named
        owner = named[1] if named else owner
        job = jobs.get("" if refused else owner) or Job("" if refused else owner, request_known=False)
        field = "general_messages" if is_general(text) else "messages"
        said = {field: (*getattr(job, field), text)}
        if known and known.implies == "error" and known.topic != "in-error":
            said["errors"] = (*job.errors, ("", text))
        jobs[job.id] = Job(**{**vars(job), **said})
    return jobs


def _gpu_hosts(doctor: Doctor, jobs: Sequence[Job]) -> Iterator[str]:
    """Hosts whose real cards decide which fixes there are."""
    for job in jobs:
        outcome = doctor.judgement(job).outcome if job.waiting else None
        for cause in outcome.never if outcome else ():
            if cause.condition == ("resource", doctor.cluster.gpu_resource):
                yield from (host for host in cause.hosts if host in doctor.cluster.hosts and host[0] != "@")


def _mapped_hosts(doctor: Doctor, jobs: Sequence[Job]) -> list[str]:
    """The hosts with GPUs on which those jobs run, or which they wait for."""
    cluster, outcomes = doctor.cluster, (doctor.judgement(job).outcome for job in jobs if job.waiting)
    hosts = {host for outcome in outcomes if outcome for cause in outcome.causes for host in cause.hosts}
    hosts |= {place.host for job in jobs for tasks in job.tasks for place in tasks.places}
    with_gpus = (host for host in hosts if host in cluster.hosts and host[0] != "@" and cluster.declared_gpus(host))
    return sorted(with_gpus, key=natural_order)[:_MOST_WATCHED]


def group_by_cause(reports: Sequence[JobReport]) -> list[JobGroup]:
    groups: dict[tuple[str, ...], list[JobReport]] = {}
    for report in reports:
        groups.setdefault((report.verdict, *dict.fromkeys(finding.code for finding in report.findings)), []).append(
            report
        )
    return [
        JobGroup(
            key[0], key[1:], [job.id or "" for job in jobs], sorted({job.owner or "?" for job in jobs}), jobs[0].summary
        )
        for key, jobs in sorted(groups.items(), key=lambda pair: -len(pair[1]))
    ]


def _missing(name: str, evidence: Evidence, options: Options) -> GuardError:
    if options.sources:
        known = [*evidence.cluster.jobs, *(record.job for record in evidence.ended)]
        return GuardError(
            f"job {name} is not in {', '.join(options.sources)}, which has "
            f"{listing(filter(None, known)) or 'no job ids'}"
        )
    late = "".join(piece.error for piece in evidence.snapshot.of("qacct"))
    return GuardError(
        f"job {name} is neither queued nor in the accounting; "
        f"{late or 'check the id, or ask again in a minute if it has just ended'}"
        " (a job deleted while waiting leaves no record)"
    )


def _chosen(jobs: dict[str, Job], evidence: Evidence, everyone: bool) -> list[str]:
    """With no job named: the caller's waiting jobs, or whatever a paste is about."""
    user = evidence.snapshot.user
    waiting = [job.id for job in jobs.values() if job.waiting and (everyone or not user or job.request.owner == user)]
    pasted = [*jobs, *(record.job for record in evidence.ended)] if not user and not everyone else []
    return sorted(waiting or dict.fromkeys(pasted), key=natural_order)


def why(targets: Sequence[str], everyone: bool, host: str | None, sample: float, options: Options) -> Report:
    names = list(dict.fromkeys(name for target in targets for name in target.split(",") if _JOB.fullmatch(name)))
    folders = [target for target in targets if not all(map(_JOB.fullmatch, target.split(",")))]
    for folder in folders:
        if not os.path.exists(folder):
            raise GuardError(f"{folder} is neither a job id (12, or 12.3 for a task) nor a directory or log")
    if everyone and targets:
        raise GuardError("give jobs or --all, not both")
    submissions = [each for folder in folders for each in read_experiment(folder)]
    unfinished = [
        each.job for each in submissions if each.job and not (each.tasks and all(t.status == 0 for t in each.tasks))
    ]
    waiting_of = "*" if everyone else "" if targets else "self"
    evidence = gather(options, Interest([*names, *unfinished[:_MOST_IN_FULL]], waiting_of, also=unfinished))
    site, cluster, jobs = Site(evidence), evidence.cluster, _quoted_jobs(evidence)
    if host and not cluster.find_host(host):
        near = nearest(host, cluster.hosts)
        raise GuardError(f"{host} is no execution host; " + (f"did you mean {near}?" if near else "qhost lists them"))
    if "" in jobs and len(names) == 1 and names[0] not in jobs:
        jobs[names[0]] = Job(**{**vars(jobs.pop("")), "id": names[0]})
    listed = [each.job for each in submissions if each.job in jobs and jobs[each.job].name in ("", each.name)]
    names = [*names, *filter(None, listed)] if targets else _chosen(jobs, evidence, everyone)
    found = {
        name: job
        for name in names
        if (whole := jobs.get(name.partition(".")[0])) and (job := narrowed(whole, name.partition(".")[2]))
    }
    survey = everyone or (not targets and sum(job.waiting for job in found.values()) > _MOST_IN_FULL)
    where = cluster.find_host(host) or "" if host else ""
    gpu_hosts = [] if survey or where else list(dict.fromkeys(_gpu_hosts(Doctor(site, evidence), list(found.values()))))
    watched = (
        []
        if survey
        else [(job, tasks) for job in found.values() for tasks in job.tasks if tasks.running][:_MOST_WATCHED]
    )
    hosts = [*gpu_hosts, *(place.host for _, tasks in watched for place in tasks.places)]
    mapped = _mapped_hosts(Doctor(site, evidence), list(found.values())) if options.with_map and not survey else []
    evidence = probe(evidence, [*hosts, *mapped], options, [spool_name(*task) for task in watched], sample)
    doctor = Doctor(site, evidence, where, brief=survey)
    reports = []
    for name in names:
        report = doctor.report(found[name], name) if name in found else ended_report(evidence, name)
        if report is None:
            raise _missing(name, evidence, options)
        reports.append(report)
    reports += experiment_reports(
        [each for each in submissions if each.job not in listed or not each.job], evidence, bool(listed)
    )
    # A pasted refusal never reached the scheduler, so what is unknown of the cluster does not matter.
    waiting = [job for job in found.values() if job.waiting and implied_verdict(job) not in ("rejected", "finished")]
    gaps = [*doctor.gaps, *unprobed(evidence, dict.fromkeys([*gpu_hosts, *mapped]))]
    gaps += (
        [*unseen_parts(evidence, [job.request.pe for job in waiting]), *dispatch_gaps(evidence, waiting)]
        if waiting
        else []
    )
    return Report(
        "why",
        _summary(reports, survey, evidence),
        jobs=reports,
        hosts=[host_report(evidence, name) for name in mapped],
        groups=group_by_cause(reports) if survey else (),
        not_checked=list(dict.fromkeys(gaps)),
        blind=any(report.verdict == "unknown" for report in reports),
    )


def _summary(reports: Sequence[JobReport], survey: bool, evidence: Evidence) -> str:
    if not reports:
        if not evidence.snapshot.user and not evidence.cluster.states and not evidence.cluster.jobs:
            raise GuardError("the output given names no job; add the output of `qstat -j JOB`")
        return "No job is waiting." if survey else f"No job of {evidence.snapshot.user or 'any user'} is waiting."
    if len(reports) == 1 and not survey:
        return reports[0].summary
    verdicts = [report.verdict for report in reports]
    counts = sorted(((verdicts.count(verdict), verdict) for verdict in set(verdicts)), reverse=True)
    told = ", ".join(f"{count} {_COUNTED_AS.get(verdict, verdict)}" for count, verdict in counts)
    return f"{counted(len(reports), 'waiting job' if survey else 'job')}: {told}."
