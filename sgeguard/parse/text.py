"""Bytes to text, for files as people really save or paste them."""

from __future__ import annotations

import codecs
import re

ODD_SPACES = "\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
INVISIBLES = "\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\u00ad\x1a"
TYPOGRAPHY = {"\u201c": '"', "\u201d": '"', "\u2018": "'", "\u2019": "'", "\u2013": "-", "\u2014": "-", "\u2212": "-"}
PLAIN = str.maketrans({**dict.fromkeys(ODD_SPACES, " "), **dict.fromkeys(INVISIBLES), **TYPOGRAPHY})


def wide_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32, by its mark or its zero bytes."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    head = data[:200]
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[0::2])):
        if len(head) >= 4 and high_bytes.count(0) > len(high_bytes) * 0.8:
            return encoding
    return None


def decode(data: bytes) -> str:
    if encoding := wide_encoding(data):
        return data.decode(encoding, "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def clean_paste(text: str) -> str:
    """Undoes what mail programs, terminals and web pages do to output. Keeps the number of lines."""
    text = re.sub(r"\r+\n|\r|[\u2028\u2029\x85]", "\n", text)
    if not text.isascii() or "\x1a" in text:
        text = text.translate(PLAIN)
    text = re.sub(r"\x1b\[[0-9;?]{0,20}[mKhl]", "", text)
    return re.sub(r"^[ \t]{0,8}(?:>[ \t]?)+", "", text, flags=re.M)
