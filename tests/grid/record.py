"""Records fixtures/ again on a private cluster: python -m tests.grid.record"""

import shlex
import time
from pathlib import Path

from tests.grid import Grid, eventually, sites, why_not

FIXTURES = Path(__file__).parents[2] / "fixtures"
_PASTED = {
    "qstat-j.txt": "qstat -j 1",
    "qstat-j.xml": "qstat -j 1 -xml",
    "qstat-f.txt": "qstat -f -F -r -u '*'",
    "qhost.txt": "qhost -F -q",
    "qconf-sp.txt": "qconf -sp smp",
    "qconf.txt": "unset SGE_SINGLE_LINE; qconf -sc -sq all.q -se global -se gpu1 -se gpu2 -ssconf",
}


def save(grid, path, text):
    """The cluster's folder has a random name; recordings get a steady one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text.replace(f"{grid.root}/alice", "/home/alice").replace(str(grid.root), "/opt"))


def save_snapshot(grid, path, *options):
    grid.guard("snapshot", "-o", "snapshot.json", *options)
    save(grid, path, grid.sh("cat snapshot.json", "alice"))


def forum():
    with Grid() as grid:
        sites.forum(grid)
        grid.write("exp/nnet/q/train.0.sh", "sleep 600\n")
        queue_pl = "-v PATH -cwd -S /bin/bash -j y -l 'arch=*64*' -o exp/nnet/q/train.0.log -pe smp 16"
        grid.sh(f"PATH=/usr/bin:/bin qsub {queue_pl} $PWD/exp/nnet/q/train.0.sh", "alice")
        eventually(lambda: "only offers" in grid.sh("qstat -j 1"))
        save_snapshot(grid, FIXTURES / "forum/snapshot.json")
        save(grid, FIXTURES / "forum/queue.conf", sites.FORUM_CONF)
        for name, command in _PASTED.items():
            save(grid, FIXTURES / "forum/pasted" / name, grid.sh(command, "alice"))


def lively():
    """One job for each verdict, and a host with a lost card."""
    with Grid() as grid:
        sites.sound(grid)
        grid.cards("gpu2", "ok", "lost")
        grid.running("-N hung -q g.q@gpu1 -l gpu=2,h_rt=10:0:0", "bob", "hold 0 0; hold 1 0; sleep 600")
        grid.running("-N sound -q g.q@gpu2 -l gpu=1,h_rt=20:0:0", "bob", "hold 0 90; sleep 600")
        grid.submit("-N busy -l gpu=2")
        grid.submit("-N never -l gpu=3," + shlex.quote("hostname=gp*"))
        grid.submit("-N held -hold_jid 4")
        grid.submit("-N failed -cwd -o missing/log -e missing/log -j n")
        grid.running("-N array -t 1-4 -tc 1")
        eventually(lambda: "E" in grid.states()["6"])
        time.sleep(3)
        save_snapshot(grid, FIXTURES / "lively.json", "--sample", "2")


if __name__ == "__main__":
    if reason := why_not():
        raise SystemExit(reason)
    forum()
    lively()
