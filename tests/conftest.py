import json
import os
import sys
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from sgeguard.cli.entry import main
from tests.grid import Grid, why_not

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


class Run(NamedTuple):
    exit: int
    out: str
    err: str

    @property
    def report(self):
        return json.loads(self.out)

    @property
    def job(self):
        return self.report["jobs"][0]

    @property
    def codes(self):
        report = self.report
        findings = [*report["findings"], *(finding for job in report["jobs"] for finding in job["findings"])]
        return [finding["code"] for finding in findings]


@pytest.fixture
def cli(capsysbinary, monkeypatch, tmp_path):
    """Runs sgeguard in an empty folder, with no settings and no Grid Engine."""
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "XDG_CONFIG_HOME", "SGE_ROOT", "PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("COLUMNS", "SGEGUARD_SETTINGS", "SGEGUARD_CONFIG_FROM"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SGEGUARD_DEBUG", "1")

    def run(command, *arguments, style="json"):
        monkeypatch.setattr(sys, "argv", ["sgeguard", command, "--format", style, *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsysbinary.readouterr()
        return Run(stopped.value.code, out.decode(errors="surrogateescape"), err.decode())

    return run


def require(reason):
    """Skips for that reason, if there is one. CI forbids skipping."""
    if reason and os.environ.get("SGEGUARD_NO_SKIPS"):
        pytest.fail(reason)
    if reason:
        pytest.skip(reason)


@pytest.fixture
def new_grid():
    require(why_not())
    started = []

    def start(*arguments, **options):
        started.append(Grid(*arguments, **options))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def grid(new_grid):
    return new_grid()
