"""Finds the queue.pl calls that a recipe would make, by reading its scripts. Nothing is run."""

from __future__ import annotations

import glob
import os
import re

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from sgeguard.kaldi.bash_values import UNKNOWN, Value, Values, Variables, unquoted
from sgeguard.kaldi.bash_walk import Walk
from sgeguard.kaldi.queuepl import RecipeCall, read_call
from sgeguard.model.errors import MAX_CONFIG_BYTES, GuardError
from sgeguard.model.report import NotChecked
from sgeguard.model.request import Origin

_DEEPEST_CALL = 12
_MOST_COMMANDS = 400_000
_RANGE = re.compile(rf"\w+=[\d{UNKNOWN}]+(:[\d{UNKNOWN}]+)?")


def _named_options(words: list[str]) -> dict[str, str]:
    """`--name value` and `--name=value`, with dashes made underscores as parse_options.sh does."""
    options = {}
    for word, following in zip(words, [*words[1:], ""]):
        name, equals, value = word[2:].partition("=")
        if word.startswith("--"):
            options[name.replace("-", "_")] = value if equals else following
    return options


def _added_by_launcher(words: list[str], options: dict[str, str]) -> list[str] | None:
    """What Kaldi's and ESPnet's Python trainers add to their --cmd; None for any other program."""
    if "espnet2.bin.launch" in words:
        gpus, nodes = options.get("ngpu", "1"), options.get("num_nodes", "1")
        threads = "1" if gpus == "0" else gpus
        return ["--gpu", gpus, *([] if nodes == "1" else ["--num_threads", threads, "--num_nodes", nodes])]
    if re.search(r"steps/(nnet3|chain2?)/(\w+/)*train\w*\.py$", words[0]):
        return [] if options.get("use_gpu") in ("false", "no") else ["--gpu", "1"]
    return None


class _Scanner:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.parser = Parser(Language(tree_sitter_bash.language()))
        self.calls: dict[tuple[Origin, tuple[str, ...]], RecipeCall] = {}
        self.gaps: dict[NotChecked, None] = {}
        self.trees: dict[str, Node | None] = {}
        self.visited: set[tuple[str, ...]] = set()
        self.stack: list[str] = []
        self.commands = 0

    def gap(self, origin: Origin | str, why: str) -> None:
        self.gaps[NotChecked(str(origin), why)] = None

    def tree(self, path: str) -> Node | None:
        if path not in self.trees:
            self.trees[path] = None
            if os.path.isfile(path) and os.access(path, os.R_OK) and os.path.getsize(path) <= MAX_CONFIG_BYTES:
                with open(path, "rb") as file:
                    text = file.read().replace(b"\r\n", b"\n").removeprefix(b"\xef\xbb\xbf")
                if path.endswith(".sh") or re.match(rb"#!.*sh\b", text):
                    self.trees[path] = self.parser.parse(text).root_node
        return self.trees[path]

    def path(self, written: str) -> str:
        return os.path.normpath(os.path.join(self.folder, written.replace(UNKNOWN, "?")))

    def enter(self, walk: Walk, name: str, body: Node) -> None:
        if name in self.stack or len(self.stack) >= _DEEPEST_CALL:
            return
        self.stack.append(name)
        try:
            walk.script(body)
        except RecursionError:
            self.gap(walk.path, "it is nested too deeply to follow")
        self.stack.pop()

    def record(self, words: list[str], origins: tuple[Origin, ...], at: Origin) -> None:
        """Keeps the options and the range of a call, which is all that reaches the scheduler."""
        kept: list[str] = []
        rest = list(words)
        while rest and (rest[0].startswith("-") or _RANGE.fullmatch(rest[0]) or (rest[0] == UNKNOWN and rest[1:])):
            count = 1 if not rest[0].startswith("-") else {"-V": 1, "-pe": 3}.get(rest[0], 2)
            option, rest = rest[:count], rest[count:]
            if _RANGE.fullmatch(option[0]):
                kept.append(option[0] if UNKNOWN not in option[0] else "JOB=1:2")
            elif UNKNOWN not in "".join(option):
                kept += option
            elif option[0] in ("--name", "--max-jobs-run"):
                kept += [option[0], option[1].replace(UNKNOWN, "x" if option[0] == "--name" else "1")]
            elif option != [UNKNOWN] or rest[0].startswith("-") or _RANGE.fullmatch(rest[0]) or ".log" in rest[0]:
                what = "some of its options are" if option == [UNKNOWN] else f"the value of {option[0]} is"
                self.gap(at, f"{what} known only when the recipe runs".replace(UNKNOWN, "?"))
                if option[0] == "--config":
                    return
            else:
                break
        key = (at, tuple(kept))
        call = self.calls.get(key) or RecipeCall(read_call(kept), tuple(kept), at, origins, cpu_only=True)
        self.calls[key] = call._replace(cpu_only=call.cpu_only and "nnet-train-parallel" in rest)

    def source(self, walk: Walk, written: str) -> None:
        if written.endswith("parse_options.sh"):
            self.apply_options(walk)
        elif not written.endswith("path.sh") and (tree := self.tree(self.path(written))):
            caller, walk.path = walk.path, self.path(written)
            self.enter(walk, walk.path, tree)
            walk.path = caller

    def apply_options(self, walk: Walk) -> set[str]:
        (text, origins), names = walk.variables.get("@", (Value(""),))[0], set()
        words = text.split()
        while words[:1] and words[0].startswith("--"):
            for name, value in _named_options([*map(unquoted, words[:2])][: 1 if "=" in words[0] else 2]).items():
                walk.variables[name] = (Value(value, origins),)
                names.add(name)
            words = words[1 if "=" in words[0] else 2 :]
        walk.variables.update(_positional(words, origins))
        return names

    def run(self, path: str, arguments: list[str], origins: tuple[Origin, ...], inherited: Variables) -> Walk | None:
        tree = self.tree(path)
        # Paths differ from call to call and never reach the scheduler, so they do not make a call a new one.
        key = (path, *(word for word in arguments if "/" not in word or "queue" in word))
        if tree is None or key in self.visited:
            return None
        self.visited.add(key)
        walk = Walk(path, {**inherited, **_positional(arguments, origins)}, self.command)
        if b"parse_options" not in (tree.text or b""):
            walk.pinned = self.apply_options(walk)
            walk.variables["@"] = (Value(" ".join(arguments), origins),)
        self.enter(walk, path, tree)
        return walk

    def command(self, walk: Walk, choices: Values, at: Origin) -> None:
        self.commands += 1
        if self.commands > _MOST_COMMANDS:
            self.gap(self.folder, f"reading stopped after {_MOST_COMMANDS} commands")
            return
        for text, origins in choices:
            raw = text.split()
            raw = raw[1:] if raw[1:] and raw[0] in ("bash", "sh", "exec", "time", "nohup") else raw
            if raw:
                self.follow(walk, raw, origins, at)

    def follow(self, walk: Walk, raw: list[str], origins: tuple[Origin, ...], at: Origin) -> None:
        words = [unquoted(word) for word in raw]
        names = [os.path.basename(word) for word in words]
        if names[0] == "queue.pl" or (names[0] == "retry.pl" and "queue.pl" in names):
            self.record(words[names.index("queue.pl") + 1 :], origins, at)
        elif words[0] in (".", "source") and words[1:]:
            self.source(walk, words[1])
        elif words[0] in walk.functions:
            outer = {name: values for name, values in walk.variables.items() if name.isdigit() or name == "@"}
            walk.variables.update(_positional(raw[1:], origins))
            self.enter(walk, f"{walk.path} {words[0]}", walk.functions[words[0]])
            walk.variables.update(outer)
        elif "/" in words[0] and self.tree(self.path(words[0])):
            exported = {
                name: walk.variables[name] for name in walk.exported if name in walk.variables and name.isidentifier()
            }
            self.run(self.path(words[0]), raw[1:], (*origins, at), exported)
        elif "queue.pl" in (launcher := (options := _named_options(words)).get("cmd", "")):
            added = _added_by_launcher(words, options)
            self.record([*launcher.partition("queue.pl")[2].split(), *(added or ())], origins, at)
            if added is None:
                self.gap(at, f"{words[0].replace(UNKNOWN, '?')} is not a readable shell script, and may add options")


def _positional(words: list[str], origins: tuple[Origin, ...]) -> Variables:
    numbered: Variables = {str(at): (Value(unquoted(word)),) for at, word in enumerate(words, 1)}
    return {**numbered, "@": (Value(" ".join(words), origins),)}


def scan_recipe(folder: str) -> tuple[list[RecipeCall], list[NotChecked]]:
    """Starts from cmd.sh and the run*.sh scripts, or from every top-level script where there is none."""
    scripts = sorted(os.path.normpath(path) for path in glob.glob(os.path.join(glob.escape(folder), "*.sh")))
    if not scripts:
        raise GuardError(f"{folder} holds no shell scripts; give --recipe the folder with cmd.sh and run.sh")
    scanner = _Scanner(folder)
    settings = scanner.run(scanner.path("cmd.sh"), [], (), {})
    for values in settings.variables.values() if settings else ():
        for text, origins in values:
            if "queue.pl" in text and origins:
                scanner.record(text.partition("queue.pl")[2].split(), origins, origins[-1])
    entries = [path for path in scripts if os.path.basename(path).startswith("run")]
    for path in entries or scripts:
        scanner.run(path, [], (), {})
    if not scanner.calls:
        scanner.gap(folder, "no call of queue.pl was found; does cmd.sh choose run.pl or another backend?")
    return list(scanner.calls.values()), list(scanner.gaps)
