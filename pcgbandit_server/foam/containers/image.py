"""Builds the image of docker/Dockerfile, from a checkout or from an installed wheel."""

import hashlib
import io
import os
import re
import sys
import tarfile
from collections.abc import Mapping
from pathlib import Path

from docker.client import DockerClient
from docker.errors import ImageNotFound

import pcgbandit_server
from pcgbandit_server.bundled_files import bundled
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.containers.engine import PLATFORM, advice, allowed_cpus

REPOSITORY = "pcgbandit"
DOCKERFILE = "docker/Dockerfile"
# Beside the package, as in .dockerignore.
SOURCES = ("cases", "docker", "openfoam_plugin", "LICENSE", "README.md", "pyproject.toml")
SHOWN_LINES = 25


def ensure_image(engine: DockerClient) -> str:
    """The name of the image to run, which is built first if the engine does not have it."""
    files, base = context(), os.environ.get("PCGBANDIT_BASE_IMAGE", "").strip()
    digest = hashlib.sha256(repr((base, files)).encode()).hexdigest()[:12]
    name = os.environ.get("PCGBANDIT_IMAGE", "").strip() or f"{REPOSITORY}:{digest}"
    try:
        engine.images.get(name)
    except ImageNotFound:
        print(f"Building the image {name}. The first build takes some minutes.", file=sys.stderr)
        build(engine, files, name, {"PCGBANDIT_BASE_IMAGE": base} if base else {})
    return name


def context() -> dict[str, bytes]:
    """The files of a build, by their paths in a checkout."""
    package = Path(pcgbandit_server.__file__).parent
    tops = [package, *(bundled("docker").parent / name for name in SOURCES)]
    return {
        file.relative_to(top.parent).as_posix(): file.read_bytes()
        for top in tops
        for file in (top, *sorted(top.rglob("*")))
        if file.is_file()
        and not file.name.startswith("_core.")
        and not {"bundled", "__pycache__"} & {*file.relative_to(top).parts}
    }


def build(
    engine: DockerClient, files: Mapping[str, bytes], name: str, arguments: dict[str, str]
) -> None:
    """Show each step that runs, and raise UserError with the end of the output if one fails."""
    cpus = allowed_cpus(engine)
    events = engine.api.build(
        fileobj=_archive(files),
        custom_context=True,
        dockerfile=DOCKERFILE,
        tag=name,
        buildargs=arguments,
        platform=None if engine.info()["Architecture"] == "x86_64" else PLATFORM,
        container_limits={"cpusetcpus": cpus} if cpus else {},
        forcerm=True,
        rm=True,
        decode=True,
    )
    output = ""  # of the current step
    for event in events:
        text = re.sub(r"\x1b\[[\d;]*m", "", event.get("stream", ""))
        output = text if text.startswith("Step ") else output + text
        if text.startswith(" ---> Running in") and re.match(r"Step \S+ : RUN", output):
            print(f"  {' '.join(output.splitlines()[0].split())[:96]}", file=sys.stderr)
        elif text.startswith("  compiling"):
            print(f"  {text.rstrip()}", file=sys.stderr)
        if "error" in event:
            raise UserError(_failure(output, event["error"]))


def _failure(output: str, error: str) -> str:
    lines = [line for line in f"{output}\n{error}".splitlines() if line.strip()]
    if re.match(r"Step \S+ : FROM", output):
        step = "Check the network, or name a Debian 12 image that you have in PCGBANDIT_BASE_IMAGE."
    else:
        step = (
            "The build needs a Debian 12 base, and must reach Debian's packages, PyPI and "
            "conda-forge. Mend the cause and run the command again: finished steps are kept."
        )
    shown = "\n".join(f"    {line}" for line in lines[:1] + lines[1:][-SHOWN_LINES:])
    return f"The image did not build:\n{shown}\n{advice(output + error, step)}"


def _archive(files: Mapping[str, bytes]) -> io.BytesIO:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    archive.seek(0)
    return archive
