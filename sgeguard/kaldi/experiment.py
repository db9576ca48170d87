"""What queue.pl leaves on disk for each submission: q/NAME.log, q/NAME.sh, the task logs and the done files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from sgeguard.model.errors import GuardError
from sgeguard.model.values import task_ranges

_RECEIPT = re.compile(r'Your job(?:-array)? (\d+)(?:\.(\S+))? \("(.*)"\)')
_STATUS = re.compile(r"^# (?:Finished at .* with status (\d{1,3})|Ended \(code (\d{1,3}))", re.M)
_EDGE_BYTES = 16384
_MOST_TASKS = 75000


class TaskLog(NamedTuple):
    task: str
    path: str
    started: bool
    status: int | None
    done_file: bool


class Submitted(NamedTuple):
    log: str
    name: str
    job: str | None  # None where qsub gave no receipt
    said: str
    qsub_line: str
    tasks: tuple[TaskLog, ...]
    done_file: str
    still_polling: bool  # the queue.pl that submitted it is alive on this host


def _edges(path: str) -> str:
    """The start and the end of a file; logs can be huge, and the middle says nothing here."""
    try:
        if not os.path.isfile(path):
            return ""
        with open(path, "rb") as file:
            head = file.read(_EDGE_BYTES)
            file.seek(max(len(head), os.fstat(file.fileno()).st_size - _EDGE_BYTES))
            return (head + file.read()).decode(errors="replace").replace("\0", " ")
    except OSError:
        return ""


def _locate(written: str, queue_folder: str, directory: str) -> str:
    """Paths in the script are relative to where queue.pl ran, and the experiment may have moved since."""
    parent, name = os.path.split(written)
    above = os.path.dirname(queue_folder)
    guesses = (os.path.join(above, os.path.basename(parent)), os.path.join(directory, parent), above)
    return os.path.join(next((folder for folder in guesses if os.path.isdir(folder)), above), name)


def _submitted(log: str, script_path: str) -> Submitted:
    script, said = _edges(script_path), _edges(log)

    def found(pattern: str) -> str:
        return "".join(re.findall(pattern, script, re.M)[-1:])

    receipt = [None, *_RECEIPT.finditer(said)][-1]
    folder = os.path.dirname(log)
    task_log, done = found(r"^\) >(.*)$"), os.path.basename(found(r"^touch (.*)$"))
    task_log = task_log and _locate(task_log, folder, found(r"^cd (.*)$"))
    done = done and os.path.join(folder, "sync", done)
    numbers = [str(task) for part in task_ranges(receipt[2] or "") for task in part[:_MOST_TASKS]] if receipt else []
    submitted_at = os.path.getmtime(script_path) if script else 0
    tasks = []
    for task in (numbers or [""]) if receipt and task_log else ():
        path = task_log.replace("$SGE_TASK_ID", task)
        # A log from before this submission is of an earlier attempt.
        started = os.path.exists(path) and os.path.getmtime(path) >= submitted_at - 60
        status = "".join(_STATUS.findall(_edges(path))[-1:][0]) if started and _STATUS.search(_edges(path)) else ""
        is_done = os.path.exists(done.replace("$SGE_TASK_ID", task))
        tasks.append(TaskLog(task, path, started, int(status) if status else None, is_done))
    pid = found(r"^touch .*done\.(\d+)")
    polling = bool(pid) and "queue.pl" in _edges(f"/proc/{pid}/cmdline")
    name = receipt[3] if receipt else os.path.basename(script_path)
    qsub_line = found(r"^## submitted with:\n# (.*)$")
    return Submitted(log, name, receipt[1] if receipt else None, said, qsub_line, tuple(tasks), done, polling)


def _queue_logs(folder: str) -> Iterator[tuple[str, str]]:
    for parent, folders, names in os.walk(folder):
        if os.path.basename(os.path.abspath(parent)) == "q":
            folders.clear()
            for name in names:
                script = re.sub(r"\.[a-zA-Z]{1,5}$", "", name) + ".sh"
                path = os.path.join(parent, name)
                if name != script and (name.endswith(".log") or script in names) and os.path.isfile(path):
                    yield path, os.path.join(parent, script)


def read_experiment(folder: str) -> list[Submitted]:
    """Every submission below the folder, the newest first."""
    logs = sorted(_queue_logs(folder), key=lambda paths: (-os.path.getmtime(paths[0]), paths))
    if not logs:
        raise GuardError(f"no q/*.log below {folder}; name an experiment directory that queue.pl has written to")
    return [_submitted(*paths) for paths in logs]
