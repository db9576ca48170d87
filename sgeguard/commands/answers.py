"""How a verdict reads: the headline, and what the scheduler's own words mean beside it."""

from __future__ import annotations

from collections.abc import Sequence

from sgeguard.model.job import Job
from sgeguard.model.report import Finding, SchedulerMessage
from sgeguard.parse.messages import explain_message
from sgeguard.scheduler.dispatch import Outcome

_PHRASES = {
    "never": "can never start",
    "blocked": "is blocked",
    "busy": "waits its turn",
    "runnable": "fits now",
    "held": "is held",
    "error": "is in error",
    "rejected": "is refused",
    "running": "is running",
    "finished": "has ended",
    "unknown": "cannot be judged from this evidence",
}
_WOULD = {
    "rejected": "would be refused",
    "never": "would never start",
    "blocked": "would be blocked",
    "busy": "would wait its turn",
    "held": "would be held",
}


def subject_of(job_id: str | None, name: str | None) -> str:
    return (f"Job {job_id}" if job_id else "This job") + (f" ({name})" if name else "")


def headline(
    subject: str,
    verdict: str,
    findings: Sequence[Finding],
    otherwise: str = "",
    where: str = "",
    hypothetical: bool = False,
) -> str:
    telling = [finding for finding in findings if finding.severity == findings[0].severity]
    cause = telling[0].message if telling else otherwise
    more = f" ({len(telling) - 1} more below)" * (len(telling) > 1)
    phrase = (_WOULD.get(verdict) if hypothetical else None) or _PHRASES[verdict]
    return f"{subject} {phrase}{where}" + f": {cause}{more}" * bool(cause) + "."


def scheduler_says(job: Job, outcome: Outcome | None) -> list[SchedulerMessage]:
    """Its messages about this job; those about the whole cluster only where there are no others."""
    said = []
    for text in job.messages or job.general_messages:
        known = explain_message(text)
        meaning = known.meaning if known else None
        if known and known.topic == "info-off":
            continue
        if known and known.topic == "pe-offers" and outcome and outcome.causes:
            kinds = {cause.condition.kind for cause in outcome.causes}
            if "slots" in kinds:
                meaning = "It counts only hosts that can take their whole share, so it hides the slots that there are."
            else:
                meaning = (
                    "It is about the PE's own slots here." if "pe slots" in kinds else "It is not about slots here."
                )
        said.append(SchedulerMessage(text, meaning))
    # "only offers 0 slots" is the line that people come with.
    return sorted(dict.fromkeys(said), key=lambda message: "only offers" not in message.text)[:20]
