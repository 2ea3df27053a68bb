"""Downloads conda-forge packages into a prefix of our own. No conda is needed."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install.channel import find_channel
from pcgbandit_server.foam.install.home import digest, home, locked

COMPILER = ("gxx_linux-64=13", "make", "m4")
LIBRARIES = ("cppzmq>=4.10", "msgpack-cxx>=6", "eigen>=3.4", "xxhash>=0.8")
TOOL_PREFIX = "x86_64-conda-linux-gnu-"


def provision(name: str, specs: Sequence[str], links: Mapping[str, str] = {}) -> Path:
    """Return the prefix `name`, holding `specs` and the symlinks `links` (from name to target)."""
    prefix = home() / name
    # Written last, so that an interrupted download resumes. New specs are added to an old prefix.
    finished = prefix / f".provisioned-{digest(tuple(specs))}"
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

    cache, channel = home() / "downloads", find_channel()
    # A cluster's compute nodes may lack this machine's instruction set and its GPU.
    machine = [
        package
        for package in map(rattler.VirtualPackage.into_generic, rattler.VirtualPackage.detect())
        if package.name.normalized not in ("__archspec", "__cuda")
    ]

    async def fetch() -> None:
        config = rattler.Config.from_toml(f"tls-no-verify = {str(not channel.verify).lower()}")
        client = rattler.Client.from_config(config)
        gateway = rattler.Gateway(cache_dir=cache / "index", client=client)
        present = list(map(rattler.PrefixRecord.from_path, prefix.glob("conda-meta/*.json")))
        records = await rattler.solve(
            [channel.location], specs, gateway, locked_packages=present, virtual_packages=machine
        )
        kept = {record.file_name for record in present}
        new = [record for record in records if record.file_name not in kept]
        megabytes = sum(record.size or 0 for record in new) // 10**6
        print(f"Installing {len(new)} packages, {megabytes} MB, in {prefix}", file=sys.stderr)
        await rattler.install(records, prefix, cache / "packages", client=client)

    try:
        with _trusting(channel.certificates):
            asyncio.run(fetch())
    except Exception as error:  # rattler's many errors share no base class.
        raise UserError(
            f"Could not install {', '.join(specs)} from conda-forge: {error}\n"
            f"Check the network, HTTPS_PROXY and the free space in {home()}, then try again. "
            "Name a site's mirror and certificates in ~/.condarc, as channel_alias and ssl_verify."
        ) from None


@contextmanager
def _trusting(certificates: str) -> Iterator[None]:
    """rattler takes its authorities from OpenSSL's variables."""
    name = "SSL_CERT_DIR" if os.path.isdir(certificates) else "SSL_CERT_FILE"
    former = os.environ.get(name)
    if certificates:
        os.environ[name] = certificates
    try:
        yield
    finally:
        os.environ.pop(name, None)
        os.environ.update({} if former is None else {name: former})
