"""Every rule, under the headings of the manual."""

from __future__ import annotations

import inspect
from typing import Any

from sgeguard.model.report import Page
from sgeguard.rules import (
    assignment,
    barred,
    closed,
    conf_rules,
    conf_text,
    ended,
    experiment,
    failed,
    fit,
    held,
    hosts,
    in_use,
    misfit,
    observed,
    partial,
    rejected,
    running,
    scheduler_faults,
    unmeant,
)
from sgeguard.rules.rule import Rule

SECTIONS: dict[str, tuple[Rule[Any], ...]] = {
    "queue.conf": (*conf_text.RULES, *conf_rules.RULES),
    "Config against cluster": (*fit.RULES, *assignment.RULES),
    "Not as meant": unmeant.RULES,
    "Refused at submission": rejected.RULES,
    "Can never start": (*misfit.RULES, *barred.RULES),
    "Blocked": closed.RULES,
    "Busy": in_use.RULES,
    "Faults of the scheduler": scheduler_faults.RULES,
    "Held": held.RULES,
    "In error": failed.RULES,
    "Running": running.RULES,
    "Ended": (*ended.RULES, *experiment.RULES),
    "Hosts and GPUs": hosts.RULES,
    "Test jobs": observed.RULES,
    "Partial evidence": partial.RULES,
}


def _page(section: str, each: Rule[Any]) -> Page:
    meaning, *labelled = (" ".join(paragraph.split()) for paragraph in inspect.cleandoc(each.manual).split("\n\n"))
    return Page(each.code, section, meaning, *(paragraph.partition(": ")[2] for paragraph in labelled))


def pages() -> dict[str, Page]:
    return {each.code: _page(section, each) for section, rules in SECTIONS.items() for each in rules}
