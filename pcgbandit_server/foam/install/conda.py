"""Downloads conda-forge packages into a prefix of our own. No conda is needed."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install.home import home, locked

COMPILER = ("gxx_linux-64=13", "make", "m4")
LIBRARIES = ("cppzmq>=4.10", "msgpack-cxx>=6", "eigen>=3.4")
TOOL_PREFIX = "x86_64-conda-linux-gnu-"


def provision(name: str, specs: Sequence[str], links: Mapping[str, str] = {}) -> Path:
    """Return the prefix `name`, holding `specs` and the symlinks `links` (from name to target)."""
    prefix = home() / name
    finished = prefix / ".provisioned"  # Written last, so that an interrupted download resumes.
    if not finished.exists():
        with locked(prefix):
            if not finished.exists():
                print(f"Fetching {', '.join(specs)} from conda-forge", file=sys.stderr)
                _install(prefix, specs)
                for link, target in links.items():
                    (prefix / link).unlink(missing_ok=True)
                    (prefix / link).symlink_to(target)
                finished.touch()
    return prefix


def _install(prefix: Path, specs: Sequence[str]) -> None:
    import asyncio

    import rattler

    cache = home() / "downloads"
    # A cluster's compute nodes may lack this machine's instruction set and its GPU.
    machine = [
        package
        for package in map(rattler.VirtualPackage.into_generic, rattler.VirtualPackage.detect())
        if package.name.normalized not in ("__archspec", "__cuda")
    ]

    async def fetch() -> None:
        gateway = rattler.Gateway(cache_dir=cache / "index")
        records = await rattler.solve(["conda-forge"], specs, gateway, virtual_packages=machine)
        megabytes = sum(record.size or 0 for record in records) // 10**6
        print(f"Installing {len(records)} packages, {megabytes} MB, in {prefix}", file=sys.stderr)
        await rattler.install(records, prefix, cache / "packages")

    try:
        asyncio.run(fetch())
    except Exception as error:  # rattler's many errors share no base class.
        raise UserError(
            f"Could not install {', '.join(specs)} from conda-forge: {error}\n"
            f"Check the network, HTTPS_PROXY and the free space in {home()}, then try again."
        ) from None
