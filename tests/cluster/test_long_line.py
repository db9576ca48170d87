"""A survey of a long line reads every job's details, and lists the jobs without -r. Its answers stay the same."""

import json
import shlex
import sys

import pytest

from tests.grid import CLIENTS, sites

pytestmark = pytest.mark.cluster

AS_IF_LONG = "from sgeguard.collect import gridengine as g; g._MOST_NAMED_JOBS = 1; import sgeguard.__main__"
LOGGING_QSTAT = f"""#!/bin/bash
echo "$*" >>calls
if [[ $* == *"-urg -explain"* && -e latecomer ]]; then
  until [[ -e detailed ]]; do sleep 0.1; done
  bash latecomer >/dev/null
fi
{CLIENTS}/qstat "$@"
if [[ $2 == -j ]]; then touch detailed; fi
"""


def long_survey(grid, node=None):
    """The report's jobs, and for each full listing whether it was made with -r."""
    grid.write("bin/qstat", LOGGING_QSTAT)
    call = shlex.join([sys.executable, "-c", AS_IF_LONG, "why", "--all", "--format", "json"])
    done = grid.run(f"chmod +x bin/qstat; : >calls; PATH=$PWD/bin:$PATH {call}", "alice", node, privileged=True)
    assert done.stdout, done.stderr
    listings = [line.split() for line in grid.sh("cat calls", "alice").splitlines() if " -urg " in line]
    return json.loads(done.stdout)["jobs"], ["-r" in words for words in listings]


def answers(jobs):
    return [(job["id"], job["verdict"], job["findings"], job["blockers"]) for job in jobs]


def test_a_long_line_gets_the_answers_of_a_short_one(grid):
    sites.sound(grid)
    grid.scheduler(weight_priority=100)
    grid.pe("mpi_a", slots=2)
    grid.sh("qconf -aattr queue pe_list mpi_a g.q; qconf -as gpu2; qconf -dh gpu2")
    by_pattern = grid.running("-pe 'mpi*' 2")
    grid.running("-l gpu=2 -q g.q@gpu1", "bob")
    for options in ("-pe mpi_a 2", "-l gpu=1 -q '*@gpu1'", "-l gpu=3", f"-hold_jid {by_pattern}", "-a 203701010000"):
        grid.submit(options)
    grid.submit("-l gpu=1 -q '*@gpu1' -p -100")
    grid.submit("-l gpu=1 -q '*@gpu1'")

    jobs, with_requests = long_survey(grid)
    assert with_requests == [False]
    assert [job["verdict"] for job in jobs] == ["busy", "busy", "never", "held", "held", "busy", "busy"]
    assert jobs[0]["blockers"] == [by_pattern]
    assert [job["forecast"]["position"] for job in jobs[-2:]] == [3, 2]
    assert answers(jobs) == answers(grid.guard("why", "--all")["jobs"])

    without_qconf, with_requests = long_survey(grid, node="gpu2")
    assert with_requests == [False]
    assert answers(without_qconf) == answers(grid.guard("why", "--all", node="gpu2")["jobs"])


def test_a_job_that_comes_between_the_details_and_the_listing_is_counted(grid):
    sites.sound(grid)
    grid.submit("-l gpu=3")
    grid.write("latecomer", "qsub -b y -l gpu=4 sleep 9")
    jobs, with_requests = long_survey(grid)
    assert with_requests == [False, True]
    assert [job["verdict"] for job in jobs] == ["never", "never"]


def test_a_job_altered_while_it_runs_still_holds_the_pe_that_it_got(grid):
    sites.sound(grid)
    grid.pe("mpi", slots=2)
    grid.sh("qconf -aattr queue pe_list mpi g.q")
    altered = grid.running("-pe mpi 2")
    grid.sh(f"qalter -pe smp 2 {altered}", "alice")
    grid.submit("-pe mpi 2")
    jobs, with_requests = long_survey(grid)
    assert with_requests == [False]
    assert [(job["verdict"], job["blockers"]) for job in jobs] == [("busy", [altered])]
