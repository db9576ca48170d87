"""sgeguard try: the answer for a queue.pl or qsub call, before it is submitted."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Callable

from sgeguard.collect.files import read_bytes
from sgeguard.collect.gridengine import Interest, blank_snapshot
from sgeguard.commands.answers import headline
from sgeguard.commands.conf_file import load_config
from sgeguard.commands.gather import gather, offline_bench, probe, site_bench
from sgeguard.commands.options import Options
from sgeguard.kaldi.queuepl import read_call
from sgeguard.model.errors import GuardError
from sgeguard.model.job import Job
from sgeguard.model.names import fold_hosts
from sgeguard.model.report import ERROR, NOTE, Finding, JobReport, NotChecked, Report, by_severity
from sgeguard.model.submission import Option
from sgeguard.parse.qsub import FOREIGN_OPTIONS, Word, file_options, merge_options, read_options
from sgeguard.parse.queue_conf import QueueConf
from sgeguard.repair.fixes import proven_fixes
from sgeguard.rules import partial, unmeant
from sgeguard.rules.conf_offline import readable, text_findings, text_gaps
from sgeguard.rules.partial import Hearsay, unseen_parts
from sgeguard.rules.trials import Bench, Trial
from sgeguard.rules.unmodelled import dispatch_gaps, submission_gaps
from sgeguard.rules.waiting import cause_findings, condition_table

_MOST_SCRIPT_BYTES = 64 << 20


def _with_files(options: Sequence[Option]) -> list[Option]:
    """-@ reads further options from a file."""
    expanded: list[Option] = []
    for option in options:
        from_file = option.flag == "-@" and option.values
        expanded += (
            file_options(read_bytes(option.values[0]).decode(errors="replace"), option.values[0])
            if from_file
            else [option]
        )
    return expanded


def _qsub_trial(bench: Bench, words: Sequence[str]) -> Trial:
    typed, rest = read_options([Word(word) for word in words])
    typed, script = _with_files(typed), "".join(word.text for word in rest[:1])
    so_far, in_script = merge_options([bench.defaults, typed]), []
    if script and not so_far.says_yes("-b"):
        if os.path.isfile(script):
            prefix = "#$" if so_far.last("-C") is None else so_far.last("-C")
            text = read_bytes(script, _MOST_SCRIPT_BYTES).decode(errors="replace")
            in_script = _with_files(list(file_options(text, script, prefix))) if prefix else []
        else:
            typed.append(Option(script, (), problem="script"))
    return bench.submit(typed, script, in_script)


def _conf_faults(conf: QueueConf, trial: Trial, bench: Bench) -> list[Finding]:
    """The text findings on the lines that this call uses or dies on."""
    death = trial.expansion.death
    used = {word.origin.line for word in trial.expansion.words if word.origin}
    used |= {death.line.number} if death and death.line else set()
    used |= {
        line.number
        for line in conf.lines
        if death and death.subject.replace("_", "-") == line.name.strip().replace("_", "-") != ""
    }
    findings = text_findings(conf, readable(conf), bench.shell)
    relevant = (f for f in findings if f.code == "conf-built-in" or (f.line in used and f.code != "conf-rule-missing"))
    return [finding for finding in relevant if finding.severity == ERROR or not finding.line]


def _verdict(trial: Trial) -> str:
    outcome, submission = trial.judgement.outcome, trial.submission
    if trial.expansion.death or trial.refusals:
        return "rejected"
    if outcome is None or submission is None:
        return "unknown"
    # -w e, which -ar implies, refuses what could never run; -now y what cannot run at once.
    verified = submission.last("-w") == "e" or bool(outcome.request.reservation)
    if (verified and outcome.never) or (outcome.request.immediate and outcome.causes):
        return "rejected"
    return "held" if submission.last("-h") is not None else outcome.verdict


def try_call(words: Sequence[str], options: Options) -> Report:
    programs = [os.path.basename(word) for word in words]
    start = next((at for at, program in enumerate(programs[:6]) if program in ("queue.pl", "qsub")), None)
    if start is None:
        raise GuardError("give a queue.pl or qsub call, as in: sgeguard try -- queue.pl --gpu 1 --mem 4G")
    rest, conf = words[start + 1 :], None
    attempt: Callable[[Bench], Trial] = lambda bench: _qsub_trial(bench, rest)  # noqa: E731
    if programs[start] == "queue.pl":
        config = conf = load_config(read_call(rest).options.get("config"))
        attempt = lambda bench: bench.attempt(config, rest)  # noqa: E731
    bench = offline_bench()
    trial, gaps = attempt(bench), text_gaps(conf, bench.shell) if conf else []
    if options.offline or trial.submission is None:
        gaps += [
            NotChecked(
                "the cluster", "--offline reads the call alone" if options.offline else "the call does not reach qsub"
            )
        ]
    else:
        evidence = gather(options, Interest(requests=[trial.request._replace(owner=blank_snapshot().user)]))
        bench = replace(site_bench(evidence, options), host=evidence.snapshot.host if options.live else "")
        trial = attempt(bench)
    findings = [*bench.findings(trial, conf), *(_conf_faults(conf, trial, bench) if conf else ())]
    verdict, outcome = _verdict(trial), trial.judgement.outcome
    argv = None if trial.expansion.death else [word.text for word in trial.expansion.words] if conf else ["qsub", *rest]
    report = JobReport(None, bench.owner or None, verdict, "", argv=argv)
    plainly = "its options are sound, but the cluster was not consulted" * (
        bench.site is None and bool(trial.submission)
    )
    if bench.site and trial.submission:
        site, evidence = bench.site, bench.site.evidence
        job = Job(
            "",
            request=trial.request,
            unmodelled=tuple(o.flag for o in trial.submission.options if o.flag in FOREIGN_OPTIONS),
        )
        supposed = [
            (guess, item) for guess, each in trial.judgement.supposed for item in cause_findings(each, site.cluster, {})
        ]
        findings += partial.undecided(Hearsay(job, site.cluster, supposed))
        gaps += [
            *unseen_parts(evidence, [trial.request.pe]),
            *submission_gaps(evidence),
            *dispatch_gaps(evidence, [job]),
        ]
        if outcome and outcome.causes:
            short_of_gpus = [
                cause for cause in outcome.never if cause.condition == ("resource", site.cluster.gpu_resource)
            ]
            nodes = probe(
                evidence,
                (host for cause in short_of_gpus for host in cause.hosts),
                options._replace(probe=options.probe and options.via != "job"),
            ).nodes
            fixes = proven_fixes(site, outcome.request, None, trial.submission.origins, nodes)
            latest = site.cluster.spell_time(outcome.latest_start) if outcome.latest_start else None
            report = report._replace(
                blockers=outcome.blockers,
                latest_start=latest,
                fixes=fixes,
                conditions=condition_table(outcome, site.cluster),
            )
        elif outcome:
            plainly = (
                "-h holds it until qrls"
                if verdict == "held"
                else f"there is room on {fold_hosts(grant.host for grant in outcome.grants)}"
            )
    findings = by_severity(
        [
            f._replace(severity=ERROR) if verdict == "rejected" and outcome and f.severity != NOTE else f
            for f in findings
        ]
    )
    summary = headline("This job", verdict, [f for f in findings if f.severity != NOTE], plainly, hypothetical=True)
    findings = by_severity([*findings, *unmeant.memory_without_unit(trial.request)])
    return Report(
        "try",
        summary,
        jobs=[report._replace(summary=summary, findings=findings)],
        not_checked=gaps,
        blind=verdict == "unknown",
    )
