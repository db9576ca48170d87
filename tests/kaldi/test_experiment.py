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
    ],
)
def test_each_way_that_a_submission_goes(files, verdict, findings, cli, tmp_path):
    for folder in ("exp/q/sync", "exp/log"):
        (tmp_path / folder).mkdir(parents=True)
    for name, text in {"q/train.sh": SCRIPT, "q/train.log": RECEIPT, **files}.items():
        (tmp_path / "exp" / name).write_text(text)
    (job,) = cli("why", "exp", "--from", LIVELY).report["jobs"]
    assert (job["verdict"], [(each["code"], each["severity"]) for each in job["findings"]]) == (verdict, findings)
