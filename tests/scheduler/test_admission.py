import pytest

from tests.builders import FORUM


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ("-pe smpp 2", "unknown-pe", "the nearest is smp"),
        ("-q gpu.q", "unknown-queue", "all.q"),
        ("-q all.q@gpu7", "unknown-queue", "all.q@gpu7"),
        ("-l gpus=1", "unknown-resource", "the nearest is gpu"),
        ("-l mf=2GB", "bad-value", "without a B"),
        ("-l h_rt=1:30", "bad-value", "hours:minutes:seconds"),
        ("-l slots=2", "bad-value", "-pe"),
        ("-soft -l gpu=1", "bad-value", "-soft"),
        ("-l h=gpu3", "bad-value", "names no host"),
        ("-P asr", "project-refused", "no project asr"),
        ("-N 1st", "bad-job-name", "digit"),
        ("-pe smp 0", "bad-option", "-pe"),
        ("-masterq all.q", "bad-option", "needs -pe"),
        ("-gpu", "bad-option", "no option -gpu"),
        ("-t 1-80000", "submission-refused", "max_aj_tasks"),
    ],
)
def test_what_qsub_would_refuse(options, code, said, cli):
    run = cli("try", "--from", FORUM, "--", "qsub", "-b", "y", *options.split(), "true")
    assert (run.exit, run.job["verdict"], run.codes, said in run.job["summary"]) == (1, "rejected", [code], True)


def test_script_lines_and_defaults_files_are_merged_and_cited(cli, tmp_path):
    (tmp_path / ".sge_request").write_text("-l arch=sol\n")
    (tmp_path / "job.sh").write_text("#!/bin/sh\n#$ -pe smp 3\n")
    findings = cli("try", "--from", FORUM, "--", "qsub", "job.sh").job["findings"]
    assert [(each["file"].rpartition("/")[2], each["line"]) for each in findings] == [
        ("job.sh", 2),
        (".sge_request", 1),
    ]
    assert (
        cli("try", "--from", FORUM, "--", "qsub", "-pe", "smp", "2", "-l", "a=lx*", "job.sh").job["verdict"]
        == "runnable"
    )
