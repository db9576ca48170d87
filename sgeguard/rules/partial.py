"""What follows when only part of the picture is at hand."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sgeguard.model.cluster import Cluster
from sgeguard.model.job import Job
from sgeguard.model.names import listing
from sgeguard.model.report import ERROR, NOTE, WARNING, Finding, NotChecked
from sgeguard.model.snapshot import Evidence
from sgeguard.model.values import number, whole
from sgeguard.parse.messages import explain_message
from sgeguard.rules.rule import Findings, found, rule

_PARTS = {
    "queues": ("which queues there are", "qconf -sq '*'"),
    "queue settings": ("the queues' slots, pe_list, limits and access lists", "qconf -sq '*'"),
    "complexes": ("how resources are counted", "qconf -sc"),
    "hosts": ("what the hosts offer", "qhost -F"),
    "quotas": ("resource quotas", "qconf -srqs"),
    "scheduler": ("maxujobs and load adjustments", "qconf -ssconf"),
    "state": ("queue states and running jobs", "qstat -f -r -u '*' -xml"),
}
_SEVERITIES = {
    **dict.fromkeys(("rejected", "error", "never", "blocked", "finished"), ERROR),
    "info": NOTE,
    "fits": NOTE,
}


class Hearsay(NamedTuple):
    """A job that the model cannot judge. `supposed` are its findings under settings that the cluster may have."""

    job: Job
    cluster: Cluster
    supposed: Sequence[tuple[str, Finding]] = ()

    @property
    def said(self) -> list[str]:
        return [*self.job.messages, *self.job.general_messages]


def implied_verdict(job: Job) -> str | None:
    """The verdict that the scheduler's or qsub's own words settle, if they do."""
    own = [message for text in job.messages if (message := explain_message(text))]
    for verdict in ("rejected", "error", "held", "never", "blocked", "busy", "finished"):
        if any(message.implies == verdict for message in own):
            return verdict
    return None


def objects_to(job: Job) -> bool:
    """Whether the scheduler gave any reason for not starting the job."""
    topics = (message.topic for text in job.general_messages if (message := explain_message(text)))
    own = (explain_message(text) for text in job.messages)
    return "all-dropped" in topics or any(not message or message.implies not in ("fits", "info") for message in own)


def keeps_reasons(job: Job) -> bool:
    return not any("job information" in text for text in job.general_messages)


def unseen_parts(evidence: Evidence, pes: Sequence[str] = ()) -> list[NotChecked]:
    cluster, snapshot = evidence.cluster, evidence.snapshot
    gaps = [NotChecked(piece.subject, "nothing in it was recognised") for piece in snapshot.of("unrecognised")]
    for piece in snapshot.of("borrowed"):
        gaps.append(
            NotChecked(
                "changes to the configuration",
                f"it comes from {piece.subject}, taken {cluster.spell_time(number(piece.text))}",
            )
        )
    parts = [_PARTS[part] for part in _PARTS if part in cluster.unseen]
    if "pes" in cluster.unseen:
        hidden = (pe for pe in dict.fromkeys(pes) if pe and pe not in cluster.all("pe"))
        parts += [(f"the slots and allocation rule of PE {pe}", shlex.join(["qconf", "-sp", pe])) for pe in hidden]
    if parts and (denied := [piece.error for piece in snapshot.of("qconf") if piece.error]):
        how = "an admin's `sgeguard snapshot -o FILE`, given with --config-from, supplies them"
        return [*gaps, NotChecked(listing((what for what, _ in parts), 9), f"qconf failed ({denied[0]}); {how}")]
    if "names" in cluster.unseen and "queues" not in cluster.unseen and not cluster.states:
        gaps.append(
            NotChecked(
                "other queues", f"{listing(cluster.all('queue'))} are taken to be all; `qconf -sql` would confirm that"
            )
        )
    by_command = {command: what for what, command in parts}
    return gaps + [NotChecked(what, f"add the output of `{command}`") for command, what in by_command.items()]


def _checklist(hearsay: Hearsay, pe_name: str) -> Iterator[tuple[str, str, str | None]]:
    """The causes of "only offers N slots": each with the command that decides it, and why it is ruled out, if it is."""
    cluster, request = hearsay.cluster, hearsay.job.request
    pe, size = cluster.all("pe").get(pe_name, {}), request.least_slots if request.pe else 0
    show_pe, rule_ = shlex.join(["qconf", "-sp", pe_name]), pe.get("allocation_rule", "")
    roomy = pe and whole(pe.get("slots")) >= (size or 999)
    yield "the PE's own slot cap", show_pe, f"it has slots {pe['slots']}" if roomy else None
    suits = rule_.startswith("$") or (size and rule_.isdigit() and not size % (whole(rule_) or 1))
    yield "a size that the allocation_rule cannot place", show_pe, f"the rule is {rule_}" if suits else None
    open_ = pe and all(pe.get(key, "").upper() == "NONE" for key in ("user_lists", "xuser_lists"))
    yield "the PE's access lists", show_pe, "it has none" if open_ else None
    judged = hearsay.job.request_known and not hearsay.supposed
    for cause, parts in (
        ("too few slots in a queue" + " on one host" * (rule_ == "$pe_slots"), ("queue settings",)),
        ("the PE missing from the queue's pe_list", ("queue settings",)),
        ("GPUs or memory counted per slot", ("complexes", "hosts", "queue settings")),
        ("a requested resource that no host offers", ("hosts", "queue settings")),
        ("a resource quota", ("quotas",)),
        ("queues that are full, disabled or in error", ("state",)),
    ):
        missing = [_PARTS[part][1] for part in parts if part in cluster.unseen]
        yield (
            cause,
            "; ".join(missing or [_PARTS[parts[0]][1]]),
            "the output given shows none" if judged and not missing else None,
        )


@rule("cause-undecided")
def undecided(hearsay: Hearsay) -> Findings:
    """The evidence at hand does not settle why the job waits.

    Why: "only offers 0 slots" has a dozen causes, and sgeguard does not guess between them.

    Example: A paste with only `qstat -j` and `qconf -sp smp`.

    Remedy: Add the output of the commands that the finding names, or take a snapshot on an admin host.
    """
    job = hearsay.job
    for supposition, finding in hearsay.supposed:
        yield finding._replace(severity=WARNING, message=f"{supposition}, {finding.message}")
    offers = [message for text in hearsay.said if (message := explain_message(text)) and message.topic == "pe-offers"]
    if offers and not implied_verdict(job):
        items = list(_checklist(hearsay, offers[0].values["pe"]))
        commands = [f"qstat -j {job.id or 'JOB'}"] * (not job.request_known)
        commands += [command for _, commands_, reason in items if not reason for command in commands_.split("; ")]
        yield found(
            WARNING,
            f'"only offers {offers[0].values["n"]} slots" has several causes, and '
            f"{sum(not item[2] for item in items)} remain possible",
            *(f"ruled out: {cause} ({reason})" for cause, _, reason in items if reason),
            *(f"possible: {cause}" for cause, _, reason in items if not reason),
            advice="the output of these commands would decide",
            commands=list(dict.fromkeys(commands)),
        )


@rule("scheduler-message")
def scheduler_message(hearsay: Hearsay) -> Findings:
    """What a message of the scheduler, qsub or queue.pl means, where that is all the evidence.

    Why: The messages name the first obstacle in each place, and do not tell "too small" from "busy".

    Example: `cannot run in queue "g.q" because PE "smp" is not in PE list`

    Remedy: Act on it, or give sgeguard more to read for a proven fix. A message that it does not know is shown as it
    is.
    """
    groups: dict[tuple[str, ...], list[str]] = {}
    for text in hearsay.said:
        known = explain_message(text)
        groups.setdefault((known.implies, known.topic, known.values.get("name", "")) if known else (text,), []).append(
            text
        )
    if sum(key[0] == "rejected" for key in groups) > 1:
        groups.pop(("rejected", "see-answer", ""), None)
    for texts in groups.values():
        known = explain_message(texts[0])
        if known is None:
            yield found(NOTE, f"a message that sgeguard does not know: {texts[0]}")
        elif known.topic != "pe-offers" and not (known.topic == "in-error" and hearsay.job.errors):
            severity = WARNING if known.topic == "done-file" else _SEVERITIES.get(known.implies, WARNING)
            yield found(
                severity, known.meaning.rstrip("."), *texts[:2], f"and {len(texts) - 2} more like it" * (len(texts) > 2)
            )


RULES = (undecided, scheduler_message)
