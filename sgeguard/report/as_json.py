"""The report for scripts. See docs/formats.md."""

from __future__ import annotations

import json
from typing import Any

from sgeguard.model.report import Report

SCHEMA = 1


def _plain(value: Any) -> Any:
    if not isinstance(value, (tuple, list)):
        return value
    if hasattr(value, "_fields"):
        return {key: _plain(item) for key, item in zip(value._fields, value)}
    return value if value and isinstance(value[0], str) else [_plain(item) for item in value]


def render_json(report: Report) -> str:
    fields = {key: value for key, value in _plain(report).items() if key not in ("blind", "subject")}
    # Indenting takes json's slow path, which a survey of thousands of jobs cannot afford.
    return json.dumps({"schema": SCHEMA, **fields}, indent=1 if len(report.jobs) < 100 else None) + "\n"
