"""sgeguard explain: the manual page of a finding."""

from __future__ import annotations

from sgeguard.model.errors import GuardError
from sgeguard.model.names import nearest
from sgeguard.model.report import Report
from sgeguard.rules.registry import pages


def explain(code: str | None) -> Report:
    known = pages()
    if code is None:
        return Report("explain", "The findings. `sgeguard explain CODE` shows one in full.", pages=list(known.values()))
    if code not in known:
        near = nearest(code, known)
        raise GuardError(
            f"there is no finding {code}; " + (f"did you mean {near}?" if near else "`sgeguard explain` lists them")
        )
    return Report("explain", f"{code}: {known[code].meaning}", pages=[known[code]])
