"""A real MPI job under Slurm, on one host and across two with added latency.

python -m benchmarks.scaling.two_hosts [CASE] [--steps 30] [--latency 50]

It needs root, Docker, and Debian's slurmctld, slurmd, slurm-client, iproute2 and iputils-ping. Run
nothing else meanwhile.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.scaling.cluster import Cluster, cluster
from benchmarks.solvers.timing import KINDS, Result
from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.install.installation import ensure_installed
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running.case import Case
from tests.support import trials

MINUTES = 30
# As in docs/clusters.md. The containers share a kernel, so MPI must be told to use the network.
JOB = """#!/bin/bash
#SBATCH --nodes={nodes}
#SBATCH --ntasks-per-node={tasks}
#SBATCH --time={minutes}

trap 'echo $? > status' EXIT
. {shared}/pcgbandit.sh
export UCX_TLS=tcp,self UCX_NET_DEVICES=eth0 PCGBANDIT_AUDIT={audited}

mpirun -n $SLURM_NTASKS {solver} -parallel > log.{solver}
"""


def submit(hosts: Cluster, case: Path, nodes: int) -> Result:
    audited, solver = f"{trials.STOCK_SOLVERS},PCGBandit", Case(case).application
    (case / "job.sh").write_text(
        JOB.format(
            minutes=MINUTES,
            nodes=nodes,
            tasks=2 // nodes,
            shared=hosts.shared,
            audited=audited,
            solver=solver,
        )
    )
    hosts.run("sbatch", f"--chdir={case}", case / "job.sh")
    status, deadline = case / "status", time.monotonic() + 60 * MINUTES
    while not (status.exists() and status.read_text()) and time.monotonic() < deadline:
        time.sleep(0.1)  # `sbatch --wait` would look only every half minute
    if status.read_text() != "0\n":
        raise RuntimeError((case / f"log.{solver}").read_text()[-2000:])
    return Result(read_audit(case))


def race(hosts: Cluster, meshed: Path, nodes: int) -> dict[str, float]:
    """Stock's seconds in each kind of solve, over ours."""
    results = []
    for switch in ("none", "all"):
        case = trials.copy(meshed, hosts.shared / f"{switch}-{nodes}", switch=switch)
        results.append(result := submit(hosts, case, nodes))
        times = ", ".join(f"{kind} {result.seconds(KINDS[kind]):.2f} s" for kind in KINDS)
        who = "stock" if switch == "none" else "ours"
        print(f"{nodes} host(s), {who}: {times}; {result.missed()} of {len(result.solves)} missed")
    log = (case / f"log.{Case(case).application}").read_text()
    print(*(f"  {line}" for line in log.splitlines() if "led by" in line), sep="\n", flush=True)
    return {kind: results[0].over(results[1], KINDS[kind]) for kind in KINDS}


def measure(hosts: Cluster, meshed: Path, latency: int) -> None:
    direct, together = hosts.round_trip(), race(hosts, meshed, 1)
    with hosts.delayed(latency):
        added, apart = (hosts.round_trip() - direct) / 2, race(hosts, meshed, 2)
    print(f"The wire added {1e6 * added:.0f} µs each way, to {hosts.packets} packets.")
    for kind in KINDS:
        gains = f"{together[kind]:.2f}x on one host, {apart[kind]:.2f}x on two"
        print(f"{kind}: {gains}, {apart[kind] / together[kind]:.0%} kept")


def write_environment(shared: Path) -> None:
    command = [Path(sys.executable).with_name("pcgbandit"), "env"]
    (shared / "pcgbandit.sh").write_bytes(subprocess.check_output(command))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", default="windAroundBuildings")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--latency", type=int, default=50, help="in microseconds, each way")
    options, foam = parser.parse_args(), ensure_installed()
    with tempfile.TemporaryDirectory() as folder:
        shared = Path(folder)
        meshed = prepare(
            foam, options.case, shared / "meshed", steps=options.steps, ranks=2, enabled=False
        )
        write_environment(shared)
        with cluster(foam, shared) as hosts:
            measure(hosts, meshed, options.latency)


if __name__ == "__main__":
    main()
