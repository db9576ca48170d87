"""The possible values of bash words and tests, as far as reading a script can tell."""

from __future__ import annotations

import operator
import os
import re
from fnmatch import fnmatchcase
from itertools import islice, product
from typing import NamedTuple

from tree_sitter import Node

from sgeguard.kaldi.shell import arithmetic
from sgeguard.model.request import Origin

# Stands in a value for the part that only running the script would tell.
UNKNOWN = "\0"
# Stands for a space that does not split words.
QUOTED_SPACE = "\1"
MOST_ALTERNATIVES = 8
_LONGEST_VALUE = 2000
_COMPARISONS = {"-eq": operator.eq, "-ne": operator.ne, "-lt": operator.lt, "-le": operator.le}
_COMPARISONS.update({"-gt": operator.gt, "-ge": operator.ge})


class Value(NamedTuple):
    text: str
    origins: tuple[Origin, ...] = ()  # the assignments that it came through


Values = tuple[Value, ...]
Variables = dict[str, Values]
NOT_KNOWN: Values = (Value(UNKNOWN),)


def source_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def either(*choices: Values) -> Values:
    distinct = tuple({value.text: value for values in choices[::-1] for value in values[::-1]}.values())[::-1]
    return distinct if len(distinct) <= MOST_ALTERNATIVES else (*distinct[: MOST_ALTERNATIVES - 1], *NOT_KNOWN)


def joined(parts: list[Values], separator: str = "") -> Values:
    combined = []
    for choice in islice(product(*parts), MOST_ALTERNATIVES):
        text = separator.join(value.text for value in choice)
        origins = tuple(dict.fromkeys(origin for value in choice for origin in value.origins))
        combined.append(Value(text if len(text) < _LONGEST_VALUE else text[:_LONGEST_VALUE] + UNKNOWN, origins))
    return tuple(combined)


def _quoted(values: Values) -> Values:
    return tuple(value._replace(text=re.sub(r"\s", QUOTED_SPACE, value.text)) for value in values)


def unquoted(text: str) -> str:
    return text.replace(QUOTED_SPACE, " ").replace("\2", "")


def _variable(text: str, variables: Variables) -> Values:
    found = re.fullmatch(r"\$(?:(\w+|[@*])|\{(\w+|[@*])(?:(:?[-=+])(.*))?\})", text.strip(), re.S)
    if not found:
        return NOT_KNOWN
    values = variables.get(found[1] or found[2])
    if not found[3]:
        return NOT_KNOWN if values is None else values
    pieces = re.split(r"(\$\w+|\$\{\w+\})", re.sub("[\"']", "", found[4]))
    other = joined([_variable(piece, variables) if at % 2 else (Value(piece),) for at, piece in enumerate(pieces)])
    if found[3].endswith("+"):
        return either(*(other if value.text else (value,) for value in values or (Value(""),)))
    return either(*((value,) if value.text else other for value in values or (Value(""),)))


def _sum(text: str, variables: Variables) -> Values:
    pieces = re.split(r"\$?\{?([A-Za-z_]\w*)\}?", re.sub(r"^\$(\(\(|\[)|(\)\)|\])$", "", text.strip()))
    parts = [variables.get(piece, NOT_KNOWN) if at % 2 else (Value(piece),) for at, piece in enumerate(pieces)]
    totals = ((arithmetic(value.text), value.origins) for value in joined(parts))
    return either(tuple(Value(UNKNOWN if total is None else str(total), origins) for total, origins in totals))


def evaluate(node: Node, variables: Variables) -> Values:
    """A word's values before splitting. \\2 marks quotes, so that an empty quoted word stays a word."""
    text = source_of(node)
    if (
        node.type in ("word", "number", "variable_name", "test_operator", "extglob_pattern", "regex")
        or not node.is_named
    ):
        return (Value(re.sub(r"\\(.)", r"\1", text.replace("\\\n", ""))),)
    if node.type == "raw_string":
        return _quoted((Value("\2" + text[1:-1]),))
    if node.type in ("simple_expansion", "expansion"):
        return _variable(text, variables)
    if node.type == "arithmetic_expansion":
        return _sum(text, variables)
    if node.type in ("concatenation", "command_name"):
        return joined([evaluate(child, variables) for child in node.children])
    if re.fullmatch(r"\s*(\$\(|`)hostname( -[dfs])?[)`]", text):
        # Stock recipes keep other sites' settings behind a test of the host name.
        name = os.uname().nodename
        return (Value(name.partition(".")[2] if "-d" in text else name.partition(".")[0] if "-s" in text else name),)
    if node.type != "string":
        return NOT_KNOWN
    if text in ('"$@"', '"${@}"'):
        return variables.get("@", NOT_KNOWN)
    raw, at = node.text or b"", 1
    inner: list[Values] = [(Value("\2"),)]
    for child in (child for child in node.named_children if child.type != "string_content"):
        start = child.start_byte - node.start_byte + len(source_of(child)) - len(source_of(child).lstrip())
        inner += [(Value(raw[at:start].decode(errors="replace").replace("\\\n", "")),), evaluate(child, variables)]
        at = child.end_byte - node.start_byte
    return _quoted(joined([*inner, (Value(raw[at:-1].decode(errors="replace").replace("\\\n", "")),)]))


def _test_words(node: Node) -> list[Node]:
    if node.type in ("test_command", "binary_expression", "unary_expression"):
        return [word for child in node.children for word in _test_words(child)]
    return [] if node.type in ("[", "]", "[[", "]]") else [node]


def _holds(words: list[str]) -> bool | None:
    if any(UNKNOWN in word for word in words):
        return None
    if words[:1] == ["!"]:
        inner = _holds(words[1:])
        return None if inner is None else not inner
    if len(words) == 2 and words[0] in ("-z", "-n"):
        return (words[1] == "") == (words[0] == "-z")
    if len(words) == 3 and words[1] in ("=", "==", "!="):
        return fnmatchcase(words[0], words[2]) == (words[1] != "!=")
    if len(words) == 3 and words[1] in _COMPARISONS and all(re.fullmatch("-?[0-9]{1,18}", w) for w in words[::2]):
        return bool(_COMPARISONS[words[1]](int(words[0]), int(words[2])))
    return bool(words[0]) if len(words) == 1 else None


def decide(node: Node, variables: Variables) -> bool | None:
    """Whether a command succeeds, or None. Tests of a stage stay open, since people run every stage in turn."""
    if node.type == "negated_command":
        inner = decide(node.named_children[0], variables)
        return None if inner is None else not inner
    if node.type == "list" and len(node.named_children) == 2:
        sides = {decide(side, variables) for side in node.named_children}
        settling = any(child.type == "||" for child in node.children)
        return settling if settling in sides else None if None in sides else not settling
    answers: set[bool | None] = {None}
    if node.type == "command" and len(node.named_children) == 1:
        names = evaluate(node.named_children[0], variables)
        answers = {{"true": True, "false": False}.get(unquoted(value.text)) for value in names}
    elif node.type == "test_command" and not re.search(r"\$\{?\w*stage", source_of(node)):
        choices = joined([evaluate(word, variables) for word in _test_words(node)], "\3")
        answers = {_holds(unquoted(choice.text).split("\3")) for choice in choices}
    return answers.pop() if len(answers) == 1 else None
