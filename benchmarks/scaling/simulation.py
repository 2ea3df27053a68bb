"""Runs the linear algebra on a model of a cluster, under SimGrid's SMPI."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcgbandit_server.foam.install.installation import ensure_toolchain
from tests.support.standalone import LINALG, PLUGIN

HERE = Path(__file__).parent
CORES = 64  # of a node
SHARED_MEMORY = 'loopback_lat="0.5us" loopback_bw="10GBps"'
EAGER_BYTES = 16384  # Up to this size a message leaves before its receiver is ready.


@dataclass(frozen=True)
class Network:
    """Each node has one link, which its ranks share, to a switch that never blocks."""

    latency: float  # seconds from node to node
    bandwidth: float  # bytes a second, each way
    overhead: float  # seconds of a core to send any message, and again to receive it


NETWORKS = {
    "infiniband": Network(1.5e-6, 25e9, 0.1e-6),
    "ethernet": Network(50e-6, 3.1e9, 1e-6),
}


@dataclass(frozen=True)
class Solve:
    """The times are those of the slowest rank. Messages and bytes are sent, by each rank."""

    iterations: int
    seconds: float
    computing: float
    reductions: int
    messages: np.ndarray
    bytes: np.ndarray


def build(folder: Path) -> None:
    """With the system's compiler, whose C++ library SimGrid uses."""
    headers = [flag for flag in ensure_toolchain().toolchain.cxxflags if flag.startswith("/")]
    flags = ["-std=c++17", "-O3", "-fPIC", "-pthread", f"-I{PLUGIN}", f"-I{PLUGIN.parent}"]
    flags += [f"-idirafter{path}" for path in headers]
    objects = [folder / f"{source.parent.name}-{source.stem}.o" for source in LINALG]
    for source, target in zip(LINALG, objects, strict=True):
        subprocess.run(["c++", *flags, "-c", source, "-o", target], check=True)
    # Without the definition, SMPI's headers would replace malloc and the clocks.
    smpi = ["smpicxx", "-DSMPI_NO_OVERRIDE_MALLOC"]
    for compiler, name in ((["c++"], "time_ranks"), (smpi, "simulate")):
        command = [*compiler, *flags, HERE / f"{name}.cpp", *objects, "-o", folder / name]
        subprocess.run(command, check=True)


def time_ranks(programs: Path, tiles: Path, ranks: int, options: Sequence[str]) -> None:
    subprocess.run([programs / "time_ranks", str(ranks), tiles, *options], check=True)


def simulate(
    programs: Path, tiles: Path, ranks: int, network: Network, options: Sequence[str]
) -> list[Solve]:
    """The first solve and the second, once `time_ranks` has run with the same arguments."""
    (tiles / "platform.xml").write_text(
        '<?xml version="1.0"?>\n<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">\n'
        '<platform version="4.1"><cluster id="cluster" prefix="node" suffix="" speed="1Gf" '
        f'radical="0-{(ranks - 1) // CORES}" core="{CORES}" {SHARED_MEMORY} '
        f'bw="{network.bandwidth}Bps" lat="{network.latency / 2}s"/></platform>\n'
    )
    (tiles / "hosts").write_text("".join(f"node{rank // CORES}\n" for rank in range(ranks)))
    settings = {
        "smpi/simulate-computation": "no",
        "smpi/allreduce": "rdb",
        "smpi/barrier": "ompi_recursivedoubling",
        "smpi/async-small-thresh": EAGER_BYTES,
        "smpi/send-is-detached-thresh": EAGER_BYTES,
        "smpi/wtime": 0,
        **dict.fromkeys(["smpi/os", "smpi/ois", "smpi/or"], f"0:{network.overhead}:0"),
        # By default SimGrid corrects the links' figures to those of TCP on one old cluster.
        **dict.fromkeys(["smpi/lat-factor", "smpi/bw-factor"], "0:1"),
        **dict.fromkeys(["network/crosstraffic", "network/TCP-gamma", "network/weight-S"], 0),
        "contexts/stack-size": 512,
    }
    command = ["smpirun", "-no-privatize", "-np", str(ranks), "-platform", "platform.xml"]
    command += ["-hostfile", "hosts", "--log=root.thres:error"]
    command += [f"--cfg={key}:{value}" for key, value in settings.items()]
    command += [str(programs / "simulate"), str(tiles), *options]
    output = subprocess.run(
        command, cwd=tiles, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    lines = np.array([line.split()[1:] for line in output.splitlines()], float)
    solves = []
    for number in (0, 1):
        _, iterations, seconds, computing, reductions, *sent = lines[lines[:, 0] == number].T
        solves.append(
            Solve(int(iterations[0]), max(seconds), max(computing), int(reductions[0]), *sent)
        )
    return solves
