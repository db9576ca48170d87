"""sgeguard hosts: the GPUs that are declared, present, healthy and in use."""

from __future__ import annotations

from collections.abc import Sequence

from sgeguard.collect.gridengine import Interest
from sgeguard.commands.gather import gather, probe
from sgeguard.commands.options import Options
from sgeguard.model.errors import GuardError
from sgeguard.model.names import counted, natural_order, nearest
from sgeguard.model.node import Gpu, Node
from sgeguard.model.report import GpuReport, HostReport, NotChecked, Report, by_severity
from sgeguard.model.snapshot import Evidence
from sgeguard.parse.expression import matches
from sgeguard.rules.holders import jobs_on
from sgeguard.rules.hosts import blind_spots, host_findings, unprobed
from sgeguard.rules.partial import unseen_parts


def _gpu_report(evidence: Evidence, node: Node, gpu: Gpu) -> GpuReport:
    jobs = jobs_on(evidence.cluster, node, gpu)
    untied = (
        node.job_groups is None
        or not gpu.processes
        or any(process.pid not in node.processes for process in gpu.processes)
    )
    state = "faulty" if not gpu.healthy else "free" if not gpu.in_use else "in use" if jobs or untied else "orphan"
    memory = (gpu.memory_used_mib, gpu.memory_total_mib)
    return GpuReport(
        gpu.index, gpu.uuid, gpu.name, gpu.healthy, state, gpu.utilization, *memory, gpu.temperature, gpu.mig, jobs
    )


def host_report(evidence: Evidence, name: str) -> HostReport:
    cluster, node = evidence.cluster, evidence.nodes.get(name)
    known = name in cluster.hosts and not cluster.hosts[name].opaque
    declared = cluster.declared_gpus(name) or (0 if known else None) if name in cluster.hosts else None
    if node is None:
        return HostReport(name, None, declared)
    report = HostReport(
        name, None, declared, cores=node.cores, memory_bytes=node.memory_bytes, driver=node.driver or None
    )
    if node.gpus is None or (node.smi_missing and declared):
        return report
    gpus = [_gpu_report(evidence, node, gpu) for gpu in node.gpus]
    in_use = sum(gpu.in_use for gpu in node.gpus)
    return report._replace(gpus=gpus, present=len(gpus), healthy=sum(gpu.healthy for gpu in gpus), in_use=in_use)


def _named(evidence: Evidence, patterns: Sequence[str]) -> list[str]:
    cluster = evidence.cluster
    known = sorted({*(host for host in cluster.hosts if not host.startswith("@")), *evidence.nodes}, key=natural_order)
    chosen = []
    for pattern in patterns:
        fitting = [host for host in known if host in cluster.members(pattern) or matches(pattern, host, "HOST")]
        if not fitting:
            near = nearest(pattern, known)
            raise GuardError(
                f"{pattern} is no execution host; " + (f"did you mean {near}?" if near else "qhost lists them")
            )
        chosen += fitting
    return list(dict.fromkeys(chosen)) if patterns else known


def _summary(reports: Sequence[HostReport]) -> str:
    seen = [report for report in reports if report.gpus is not None]
    present, healthy, in_use = (
        sum(getattr(report, key) for report in seen) for key in ("present", "healthy", "in_use")
    )
    if not seen:
        return "No host's GPUs could be seen."
    unseen = f"; those of {counted(len(reports) - len(seen), 'more host')} could not be seen" * (
        len(seen) < len(reports)
    )
    return f"{counted(present, 'GPU')} on {counted(len(seen), 'host')}: {healthy} healthy, {in_use} in use{unseen}."


def hosts(patterns: Sequence[str], options: Options) -> Report:
    evidence = gather(options, Interest())
    names = _named(evidence, patterns)
    evidence = probe(evidence, names, options)
    reports = [host_report(evidence, name) for name in names]
    gaps = [*unprobed(evidence, names), *blind_spots(evidence, names)]
    if any(not piece.text.lstrip().startswith(("<", "=")) for piece in evidence.snapshot.of("nvidia")):
        gaps.append(NotChecked("faults that this output leaves out", "`nvidia-smi -q -x` shows them all"))
    if "hosts" in evidence.cluster.unseen:
        gaps += [gap for gap in unseen_parts(evidence) if "hosts" in gap.what]
    return Report(
        "hosts",
        _summary(reports),
        findings=by_severity(host_findings(evidence, names)),
        hosts=reports,
        not_checked=gaps,
        blind=not any(name in evidence.nodes for name in names),
    )
