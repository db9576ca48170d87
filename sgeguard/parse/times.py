"""The many ways in which Grid Engines print a moment."""

from __future__ import annotations

import re
from calendar import timegm
from functools import lru_cache

_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_CLOCK = r"(?P<H>\d\d):(?P<M>\d\d):(?P<S>\d\d)"
_FORMS = (
    re.compile(rf"(?P<y>\d{{4}})-(?P<m>\d\d)-(?P<d>\d\d)[T ]+{_CLOCK}", re.A),
    re.compile(rf"(?P<m>\d\d)/(?P<d>\d\d)/(?P<y>\d{{4}}) +{_CLOCK}", re.A),
    re.compile(rf"\w{{3}} +(?P<m>[A-Z][a-z]{{2}}) +(?P<d>\d\d?) +{_CLOCK} +(?P<y>\d{{4}})", re.A),
)


@lru_cache(maxsize=4096)
def parse_time(text: str, utc_offset: int = 0) -> float:
    """Seconds since the epoch, or 0. Dates are local; numbers are seconds, Univa's ms or OCS's µs."""
    if re.fullmatch(r"[0-9]{1,19}", text):
        value = float(text)
        while value > 1e11:
            value /= 1000
        return value
    for form in _FORMS:
        if found := form.match(text):
            month = int(found["m"]) if found["m"].isdigit() else _MONTHS.find(found["m"]) // 3 + 1
            if 1 <= month <= 12 and int(found["y"]) >= 1970:
                return timegm((int(found["y"]), month, *(int(found[key]) for key in "dHMS"))) - utc_offset
    return 0
