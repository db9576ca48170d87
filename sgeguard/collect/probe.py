"""Sends the probe script to nodes, side by side."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from sgeguard import assets
from sgeguard.collect.openssh import Unreachable, run_by_openssh
from sgeguard.collect.progress import progress
from sgeguard.model.cluster import Cluster
from sgeguard.model.snapshot import Piece

_HOST_NAME = re.compile(r"\w[\w.-]*", re.A)
# The probe's own work beside nvidia-smi and sampling.
_MARGIN_SECONDS = 5


def probe_script(cluster: Cluster, cell: str, limit: float, watched: Sequence[str] = (), window: float = 0) -> str:
    configured = (item.get("execd_spool_dir") for item in cluster.all("configuration").values())
    usual = (os.path.join(cell, "spool"), "/var/spool/gridengine/execd", "/var/spool/gridengine", "/var/spool/sge")
    spools = dict.fromkeys((*filter(None, configured), *usual))
    return assets.render(
        "probe.sh",
        limit=f"{limit:g}",
        window=f"{window:g}",
        watched=watched,
        spools=spools,
        common=os.path.join(cell, "common"),
    )


def probe_piece(host: str, output: str) -> Piece:
    if output.rstrip().endswith("@@ end"):
        return Piece("probe", output[output.find("@@ ") :], host)
    said = " ".join(output.split())[:150] if "@@" not in output else ""
    return Piece(
        "probe", "", host, f"the probe did not finish{f' ({said})' if said else ''}; raise --timeout, or try --via job"
    )


def probe_over_ssh(
    scripts: Mapping[str, str], via: str, arguments: Sequence[str], timeout: float, window: float, parallel: int
) -> list[Piece]:
    if via == "openssh":
        transport = run_by_openssh
    else:
        from sgeguard.collect.ssh import run_by_paramiko as transport

    def probe(host: str) -> Piece:
        try:
            if not _HOST_NAME.fullmatch(host):
                raise Unreachable("that is not a host name")
            return probe_piece(
                host, transport(host, scripts[host], arguments, timeout, timeout + window + _MARGIN_SECONDS)
            )
        except Unreachable as reason:
            return Piece("probe", "", host, str(reason))

    pool = ThreadPoolExecutor(parallel)
    try:
        futures = [pool.submit(probe, host) for host in scripts]
        with progress("Probing hosts", len(futures)) as advance:
            for _ in as_completed(futures):
                advance()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
