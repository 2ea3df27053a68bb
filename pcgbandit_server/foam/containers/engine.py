"""The connection to the Docker engine, and its failures in the user's terms."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

import requests
import urllib3
from docker.client import DockerClient
from docker.errors import APIError, DockerException

from pcgbandit_server.errors import UserError

PLATFORM = "linux/amd64"  # The only one for which conda-forge builds OpenFOAM.
TIMEOUT_SECONDS = 300  # for one request: a busy engine is slow to make or remove a container
FULL_DISK = (
    "Docker's disk is full, and the image needs about 3 GB. `docker system df` shows what takes "
    "the space, and `docker system prune` frees some."
)


@contextmanager
def connected() -> Iterator[DockerClient]:
    """The engine that the `docker` command uses. Its errors leave the block as UserError."""
    try:
        engine = DockerClient.from_env(timeout=TIMEOUT_SECONDS)
    except DockerException as error:
        raise UserError(_unreachable(error)) from None
    try:
        with closing(engine):
            yield engine
    except APIError as error:
        reason = str(error.explanation or error)
        raise UserError(f"Docker refused: {reason}\n{advice(reason)}") from None
    except DockerException as error:
        raise UserError(f"Docker refused: {error}\n{advice(str(error))}") from None
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise UserError(
            f"The Docker engine stopped answering: {error}\n"
            "See that `docker info` works, then try again."
        ) from None


def _unreachable(error: DockerException) -> str:
    where = os.environ.get("DOCKER_HOST") or "its usual socket"
    if "PermissionError" in str(error):
        return (
            f"You may not use the Docker engine at {where}. Join its group with "
            "`sudo usermod -aG docker $USER` and log in again, or leave out --docker."
        )
    if "FileNotFoundError" in str(error) or "refused" in str(error):
        return (
            f"No Docker engine answers at {where}. Install or start Docker "
            "(`sudo systemctl start docker`), check DOCKER_HOST, or leave out --docker."
        )
    return f"Cannot reach the Docker engine at {where}: {error}\nSee that `docker info` works."


def advice(failure: str, otherwise: str = "See that `docker info` works, then try again.") -> str:
    """The next step after the engine, or a step of a build, has said `failure`."""
    text = failure.lower()
    if "no space left on device" in text or "enough free space" in text:
        return FULL_DISK
    if "bind source path does not exist" in text or "mounts denied" in text:
        return (
            "The engine cannot see that folder. Use an engine on this machine, and in Docker "
            "Desktop add the folder under File sharing."
        )
    if "invalid tag" in text or "invalid reference format" in text:
        return "Check PCGBANDIT_IMAGE and PCGBANDIT_BASE_IMAGE: an image's name is in lower case."
    return otherwise


def allowed_cpus(engine: DockerClient) -> str | None:
    """The cores that `taskset` or a scheduler has left us, which a container would not inherit."""
    if sys.platform != "linux":
        return None
    allowed = sorted(os.sched_getaffinity(0))
    facts = engine.info()  # A rootless engine may be unable to set them.
    limited = facts.get("CPUSet") and len(allowed) < facts["NCPU"] == os.cpu_count()
    return ",".join(map(str, allowed)) if limited else None
