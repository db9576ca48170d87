"""The report for scripts. See docs/formats.md."""

from __future__ import annotations

import json
from typing import Any

from sgeguard.model.report import INTERNAL_FIELDS, Report

SCHEMA = 1


def _plain(value: Any, known: dict[int, Any]) -> Any:
    """In a survey thousands of jobs share each finding, so `known` keeps what has been converted."""
    if not hasattr(value, "_fields"):
        return value if not value or isinstance(value[0], str) else [_item(each, known) for each in value]
    fields = {key: item for key, item in zip(value._fields, value) if key not in INTERNAL_FIELDS}
    for key, item in fields.items():
        if item and isinstance(item, (tuple, list)):
            fields[key] = _plain(item, known)
    return fields


def _item(value: Any, known: dict[int, Any]) -> Any:
    if not isinstance(value, (tuple, list)):
        return value
    if id(value) not in known:
        known[id(value)] = _plain(value, known)
    return known[id(value)]


def render_json(report: Report) -> str:
    # Indenting takes json's slow path, which a survey of thousands of jobs cannot afford.
    indent = 1 if len(report.jobs) < 100 else None
    return json.dumps({"schema": SCHEMA, **_plain(report, {})}, indent=indent, check_circular=False) + "\n"
