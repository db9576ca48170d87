import os
import time

import pytest

from tests.builders import LIVELY

SCRIPT = """#!/bin/bash
cd /gone
) >exp/log/train.$SGE_TASK_ID.log
touch exp/q/sync/done.0.$SGE_TASK_ID
## submitted with:
# qsub -l ram_free=2G exp/q/train.sh >>exp/q/train.log 2>&1
"""
RECEIPT = 'Your job-array 90.1-2:1 ("train.sh") has been submitted\n'


def ended(status):
    return f"# Running on gpu1\n# Finished at Mon Jan 5 2026 with status {status}\n"


@pytest.fixture
def experiment(tmp_path):
    def write(files):
        for folder in ("exp/q/sync", "exp/log"):
            (tmp_path / folder).mkdir(parents=True)
        for name, text in {"q/train.sh": SCRIPT, "q/train.log": RECEIPT, **files}.items():
            (tmp_path / "exp" / name).write_text(text)

    return write


@pytest.mark.parametrize(
    ("files", "verdict", "findings"),
    [
        (
            {"q/train.log": 'Unable to run job: unknown resource "ram_free"\nExiting.\n'},
            "rejected",
            [("rejected-by-qsub", "error")],
        ),
        ({"q/train.log": 'Your job 4 ("never") has been submitted\n'}, "never", [("resource-too-large", "error")]),
        ({"q/train.log": 'Your job 6 ("failed") has been submitted\n'}, "error", [("log-not-writable", "error")]),
        (
            {"log/train.1.log": ended(137), "log/train.2.log": ended(1)},
            "finished",
            [("task-killed", "error"), ("task-failed", "error")],
        ),
        ({"log/train.1.log": "# Running on gpu1\n"}, "finished", [("task-vanished", "error")]),
        (
            {"log/train.1.log": ended(0), "log/train.2.log": ended(0), "q/sync/done.0.1": ""},
            "finished",
            [("done-file-missing", "warning")],
        ),
        ({"log/train.1.log": ended(0), "log/train.2.log": ended(0)}, "finished", [("done-file-missing", "note")]),
        (
            {"q/train.log": RECEIPT + "/spool/90: line 10: syntax error near unexpected token `('\n"},
            "finished",
            [("task-shell-syntax", "error")],
        ),
    ],
)
def test_each_way_that_a_submission_goes(files, verdict, findings, cli, experiment):
    experiment(files)
    (job,) = cli("why", "exp", "--from", LIVELY).report["jobs"]
    assert (job["verdict"], [(each["code"], each["severity"]) for each in job["findings"]]) == (verdict, findings)


def test_done_files_that_queue_pl_has_removed_are_no_finding(cli, experiment, tmp_path):
    experiment({"log/train.1.log": ended(0), "log/train.2.log": ended(0)})
    os.utime(tmp_path / "exp/q/sync", (time.time() + 2,) * 2)
    assert cli("why", "exp", "--from", LIVELY).codes == []


@pytest.mark.parametrize("target", ["exp/log", "exp/log/train.2.log", "exp/q/train.log", "exp/q/train.sh"])
def test_a_log_leads_to_its_submission_and_its_error_is_quoted(target, cli, experiment):
    experiment({"log/train.1.log": ended(0), "log/train.2.log": f"ERROR (nnet3) no GPU\nlibc.so.6\n{ended(1)}"})
    finding = cli("why", target, "--from", LIVELY).job["findings"][0]
    assert finding["evidence"] == ["exp/log/train.2.log says: ERROR (nnet3) no GPU"]


def test_the_accounting_tells_why_a_task_vanished(cli, experiment, tmp_path):
    experiment({"log/train.1.log": "# Running on gpu1\n"})
    record = "qname a.q\nhostname n1\nowner a\njobname train.sh\njobnumber 90\nfailed 37 : limit\nexit_status 137\n"
    (tmp_path / "record").write_text(record)
    assert cli("why", "exp", "--from", LIVELY, "--from", "record").codes == ["killed-at-limit"]
