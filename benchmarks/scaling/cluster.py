"""A Slurm cluster of two containers on a private Docker network. It needs root.

The containers have an empty image. They see this machine's programs, read-only, and one shared
folder.
"""

import io
import os
import re
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pcgbandit_server.foam.install.installation import Installation

HOSTS = ("node1", "node2")
SYSTEM = ("/usr", "/etc/alternatives", "/etc/ld.so.cache", "/etc/passwd", "/etc/group")
# The network reaches nothing else, so Slurm needs no keys.
SLURM = """ClusterName=benchmark
SlurmctldHost=node1
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation=/tmp/state
SlurmdSpoolDir=/tmp/spool
SlurmctldPidFile=/tmp/slurmctld.pid
SlurmdPidFile=/tmp/slurmd.pid
NodeName=node[1-2] CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


def docker(*words: str | Path, input: bytes | None = None) -> str:
    done = subprocess.run(["docker", *words], input=input, check=True, stdout=subprocess.PIPE)
    return done.stdout.decode().strip()


@dataclass
class Cluster:
    shared: Path
    containers: list[str]
    packets: int = 0  # that the last delayed wire carried

    def run(self, *words: str | Path) -> str:
        """On the first host, which is also the login node."""
        return docker("exec", self.containers[0], *words)

    def round_trip(self) -> float:
        """Ping's mean, in seconds."""
        report = self.run("ping", "-q", "-f", "-c", "2000", HOSTS[1])
        return float(re.findall(r"= [\d.]+/([\d.]+)/", report)[0]) / 1000

    @contextmanager
    def delayed(self, microseconds: int) -> Iterator[None]:
        """Meanwhile all that the hosts send each other takes this much longer, each way."""
        pids = [docker("inspect", "-f", "{{.State.Pid}}", each) for each in self.containers]
        field = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
        addresses = [docker("inspect", "-f", field, each) for each in self.containers]
        command = [self.shared / "delay", str(microseconds), *pids]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as wire:
            wire.stdout.readline()
            for container, own, other in zip(
                self.containers, addresses, addresses[::-1], strict=True
            ):
                docker("exec", container, "ip", "link", "set", "delay", "up", "mtu", "65000")
                docker("exec", container, "ip", "route", "add", other, "dev", "delay", "src", own)
            yield
            self.packets = int(wire.communicate()[0])


@contextmanager
def cluster(foam: Installation, shared: Path) -> Iterator[Cluster]:
    source = Path(__file__).with_name("delay.cpp")
    subprocess.run(["c++", "-std=c++17", "-O2", source, "-o", shared / "delay"], check=True)
    (shared / "slurm.conf").write_text(SLURM)
    (shared / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    checkout, home = Path(__file__).parents[2], foam.folder.parents[1]
    seen = {*SYSTEM, sys.prefix, sys.base_prefix, checkout, home, foam.openfoam.root.resolve()}
    options = [f"--volume={path}:{path}:ro" for path in seen] + [f"--volume={shared}:{shared}"]
    options += [f"--env=SLURM_CONF={shared}/slurm.conf", f"--env=PYTHONPATH={checkout}"]
    name = f"pcgbandit-cluster-{os.getpid()}"
    with ExitStack() as undo:
        docker("import", "-", name, input=_empty_root())
        undo.callback(docker, "rmi", name)
        docker("network", "create", "--internal", name)
        undo.callback(docker, "network", "rm", name)
        made = Cluster(shared, [])
        for host in HOSTS:
            place = [f"--network={name}", f"--network-alias={host}", f"--hostname={host}"]
            place += ["--cap-add=NET_ADMIN", "--init", "--tmpfs=/tmp:exec", "--shm-size=1g"]
            made.containers.append(docker("create", *place, *options, name, "sleep", "infinity"))
            undo.callback(docker, "rm", "--force", made.containers[-1])
        docker("start", *made.containers)
        made.run("slurmctld", "-L", shared / "slurmctld.log")
        for host, container in zip(HOSTS, made.containers, strict=True):
            docker("exec", container, "slurmd", "-L", shared / f"{host}.log")
        deadline = time.monotonic() + 120
        while made.run("sinfo", "--noheader", "--format=%D %t") != "2 idle":
            if time.monotonic() > deadline:
                raise TimeoutError(f"Slurm's nodes did not come up. Its logs are in {shared}.")
            time.sleep(1)
        yield made


def _empty_root() -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as root:
        for name in ("bin", "lib", "lib64"):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            root.addfile(link)
    return archive.getvalue()
