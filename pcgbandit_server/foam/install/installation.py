"""An OpenFOAM with the plugin built for it, and the environment that activates both."""

import json
import os
import shlex
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install import plugin
from pcgbandit_server.foam.install.home import digest, home, locked
from pcgbandit_server.foam.install.openfoam import OpenFOAM, find_openfoam
from pcgbandit_server.foam.install.toolchain import PROBE, Toolchain, find_toolchain
from pcgbandit_server.store.files import write_whole

LAYOUT = 1  # Of a build folder. It is part of the folder's name.


@dataclass(frozen=True)
class Installation:
    openfoam: OpenFOAM
    toolchain: Toolchain
    folder: Path

    @property
    def library(self) -> Path:
        return self.folder / "lib" / plugin.LIBRARY

    @property
    def tutorials(self) -> Path:
        return self.openfoam.tutorials

    @property
    def environment(self) -> dict[str, str]:
        """The complete environment for a subprocess."""
        environment = {**os.environ, **self._variables()}
        for name, ours in self._search_paths().items():
            folders = [*map(str, ours), *environment.get(name, "").split(os.pathsep)]
            environment[name] = os.pathsep.join(dict.fromkeys(filter(None, folders)))
        return environment

    def exports(self) -> str:
        """The same as commands for a POSIX shell."""
        lines = [f"export {name}={shlex.quote(value)}" for name, value in self._variables().items()]
        for name, ours in self._search_paths().items():
            folders = shlex.quote(os.pathsep.join(map(str, ours)))
            lines.append(f'export {name}={folders}"${{{name}:+:${name}}}"')
        return "\n".join(lines)

    def link_into_user_libbin(self) -> Path:
        """Put the plugin where OpenFOAM looks by itself. As a link, it follows every rebuild."""
        folder = os.environ.get("FOAM_USER_LIBBIN") or self.environment.get("FOAM_USER_LIBBIN")
        if not folder:
            raise UserError("FOAM_USER_LIBBIN is not set. Source your OpenFOAM's etc/bashrc.")
        link = Path(folder) / plugin.LIBRARY
        if link.exists() and not link.is_symlink():
            raise UserError(
                f"{link} is another build, perhaps of the published PCGBandit. Move it away, "
                "and try again."
            )
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(self.library)
        return link

    def _variables(self) -> dict[str, str]:
        return self.openfoam.variables | {"PCGBANDIT_PYTHON": sys.executable}

    def _search_paths(self) -> dict[str, list[Path]]:
        paths = {"LD_LIBRARY_PATH": [self.library.parent]}
        if self.openfoam.provisioned:
            paths["PATH"] = [self.openfoam.root / "bin"]
        elif (self.folder / "bin").is_dir():
            paths["PATH"] = [self.folder / "bin"]
        return paths


def ensure_installed() -> Installation:
    """Provision and build whatever is missing or stale. With nothing to do, it writes nothing."""
    foam = ensure_toolchain()
    plugin.build(foam.folder, plugin.sources(), foam.openfoam, foam.toolchain)
    if not foam.openfoam.known:
        _prove(foam)
    return foam


def _prove(foam: Installation) -> None:
    """A release later than we know must solve a case right, once after each build."""
    from pcgbandit_server.foam.install.doctor import checked_solves

    proof, built = foam.folder / "proven", (foam.folder / "fingerprint").read_bytes()
    if proof.exists() and proof.read_bytes() == built:
        return
    said = f"OpenFOAM {foam.openfoam.version} is later than any that PCGBandit knows"
    try:
        with tempfile.TemporaryDirectory(prefix="pcgbandit-") as folder:
            count = checked_solves(foam, Path(folder))
    except UserError as error:
        raise UserError(
            f"{said}, and a trial on it failed. {error}\nUpdate PCGBandit, or use an earlier "
            "OpenFOAM."
        ) from None
    print(f"{said}. A trial's {count} solves met their tolerance.", file=sys.stderr)
    write_whole(proof, built)


def ensure_toolchain() -> Installation:
    """All but the plugin itself: enough to run stock OpenFOAM, or to compile C++."""
    openfoam = find_openfoam()
    identity = (LAYOUT, openfoam.root.resolve(), plugin.warnings_are_errors())
    folder = home() / "builds" / f"{openfoam.version}-{openfoam.options}-{digest(identity)}"
    record = folder / f"toolchain-{digest(PROBE)}.json"  # New needs call for a new search.
    if not record.exists():
        with locked(folder):
            if not record.exists():
                folder.mkdir(exist_ok=True)
                toolchain = find_toolchain(openfoam, folder)
                _wrap_mpirun(openfoam, folder / "bin")
                write_whole(record, json.dumps(asdict(toolchain)).encode())
    return Installation(openfoam, Toolchain(**json.loads(record.read_text())), folder)


def _wrap_mpirun(openfoam: OpenFOAM, folder: Path) -> None:
    """conda-forge's binaries miss their real Pstream. We mend our own prefix with a symlink; the
    user's we leave alone, and have mpirun preload the library into the ranks instead."""
    lib = openfoam.root / "lib"
    real = next(lib.glob("mpich*/libPstream.so"), None)
    if openfoam.from_conda and real and not (lib / "sys-mpich").exists():
        folder.mkdir(exist_ok=True)
        start = shlex.join([str(openfoam.root / "bin/mpirun"), "-genv", "LD_PRELOAD", str(real)])
        script = f'#!/bin/sh\nexec {start}"${{LD_PRELOAD:+:$LD_PRELOAD}}" "$@"\n'
        (folder / "mpirun").write_text(script)
        (folder / "mpirun").chmod(0o755)
