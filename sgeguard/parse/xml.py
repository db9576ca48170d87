"""XML as Grid Engine and nvidia-smi write it, which is not always well-formed."""

from __future__ import annotations

import re
from itertools import chain
from xml.etree.ElementTree import Element, ParseError, fromstring

from sgeguard.model.errors import MAX_NESTING, GuardError
from sgeguard.model.snapshot import Piece

UNREADABLE = "\ufffd"
_CONTROLS = {
    code: UNREADABLE for code in (*range(32), *range(0xD800, 0xE000), 0xFFFE, 0xFFFF) if chr(code) not in "\t\n\r"
}
_BARE_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt|quot|apos);)")
_LEAF = re.compile(r"<(\w+)>[^<]*</\1>\s*")


def _mended(text: str) -> str:
    """qstat prints nameless tags, and lets control characters and ampersands in names through."""
    text = text.replace("<>", "<element>").replace("</>", "</element>").translate(_CONTROLS)
    return _BARE_AMPERSAND.sub("&amp;", text)


class _ShortLines(dict[str, str]):
    """Each line without its indentation, or nothing if it is an unread field. Most lines occur in every job."""

    def __init__(self, unread: str) -> None:
        self.unread = set(unread.split())

    def __missing__(self, line: str) -> str:
        short = line.lstrip()
        if not short.startswith("<"):
            short = f"\n{line}"  # a value goes on
        elif (leaf := _LEAF.fullmatch(short)) and leaf[1] in self.unread:
            short = ""
        self[line] = short
        return short


def parse_xml(piece: Piece, unread: str = "") -> Element:
    """The fields that `unread` names may be left out, which halves the time for a listing of thousands of jobs."""
    where = piece.source or piece.kind
    text = re.sub(r"\A\s*<\?xml[^>]*\?>", "", piece.text).replace(" xmlns=", " namespace=", 1)
    text = text.replace("%lt;", "&lt;")  # Grid Engine's own misspelling
    if "<!ENTITY" in text:
        raise GuardError(f"{where}: the XML declares entities, which no Grid Engine or nvidia-smi output does")
    try:
        try:
            root = fromstring("".join(map(_ShortLines(unread).__getitem__, text.split("\n"))) if unread else text)
        except (ParseError, UnicodeError):
            root = fromstring(_mended(text))
    except ParseError as error:
        cause = "is cut off" if error.code in (3, 5) else f"is malformed ({str(error).partition(':')[0]})"
        line = piece.line + error.position[0] - 1
        raise GuardError(f"{where}:{line}: the XML {cause}; save the command's whole output again") from None
    level = [root]
    for _ in range(MAX_NESTING):
        if not (level := list(filter(len, chain.from_iterable(level)))):
            return root
    raise GuardError(f"{where}: the XML is nested more than {MAX_NESTING} deep")


def text_of(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def texts_of(element: Element | None, tag: str) -> tuple[str, ...]:
    return () if element is None else tuple([(found.text or "").strip() for found in element.iter(tag)])


class Cells(dict[str, str]):
    """The text of each of an element's children, read in one pass. One that is not there reads as empty."""

    def __init__(self, element: Element) -> None:
        super().__init__({child.tag: (child.text or "").strip() for child in element[::-1]})

    def __missing__(self, tag: str) -> str:
        return ""
