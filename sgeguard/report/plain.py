"""Makes text from users or the cluster safe to show."""

from __future__ import annotations


def visible(text: str) -> str:
    """Control characters, direction marks and odd spaces become escapes, so that they cannot act on a terminal."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
