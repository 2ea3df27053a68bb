"""Builds libPCGBandit.so with wmake, in a copy of its sources."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from pcgbandit_server.bundled_files import bundled
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install.home import locked
from pcgbandit_server.foam.install.openfoam import OpenFOAM
from pcgbandit_server.foam.install.toolchain import Toolchain
from pcgbandit_server.foam.running.logs import tail
from pcgbandit_server.tuning.catalogue import plugin_table

LIBRARY = "libPCGBandit.so"


def sources(root: Path | None = None) -> dict[str, bytes]:
    """Every file of a build, by relative path."""
    root = root or bundled("openfoam_plugin")
    files = {
        str(file.relative_to(root)): file.read_bytes()
        for file in sorted(root.rglob("*"))
        if file.is_file()
        and "lnInclude" not in file.relative_to(root).parts
        and not file.parent.is_relative_to(root / "Make")
        and not file.is_relative_to(root / "python")
        and not file.name.startswith(".")
    }
    units = [name for name in files if name.endswith((".C", ".cpp"))]
    listing = [*sorted(units, reverse=True), "LIB = $(PCGBANDIT_LIBBIN)/libPCGBandit\n"]
    files["Make/files"] = "\n".join(listing).encode()  # The slow shim is compiled first.
    # It has no comments, since the forks share no syntax for them. openfoam.org's rules lack .cpp,
    # some installations put their own -O2 after EXE_INC, and most link only what is named.
    files["Make/options"] = (root / "Make/options").read_bytes()
    interpreter = "".join(f"\\{byte:03o}" for byte in os.fsencode(_interpreter()))
    return files | {
        "generated/table.inc": (",".join(map(str, plugin_table())) + "\n").encode(),
        "generated/python.inc": f'"{interpreter}"\n'.encode(),
    }


def _interpreter() -> Path:
    """This Python, under the same name however it was started, so that no rebuild follows."""
    running = Path(sys.executable)
    versioned = running.parent.resolve() / f"python3.{sys.version_info.minor}"
    return versioned if versioned.exists() else running


def build(
    folder: Path, files: Mapping[str, bytes], openfoam: OpenFOAM, toolchain: Toolchain
) -> None:
    """Bring `folder/lib/libPCGBandit.so` up to date with `files`."""
    fingerprint = hashlib.sha256(repr((toolchain, *files.items())).encode()).hexdigest()
    stamp, library = folder / "fingerprint", folder / "lib" / LIBRARY

    def current() -> bool:
        return library.exists() and stamp.exists() and stamp.read_text() == fingerprint

    if current():
        return
    with locked(folder):
        if current():
            return
        stamp.unlink(missing_ok=True)
        _synchronise(folder / "source", files, openfoam.options)
        _wmake(folder, openfoam, toolchain)
        # A rename leaves the former library intact for the jobs that have it loaded.
        library.parent.mkdir(exist_ok=True)
        (folder / "linked" / LIBRARY).replace(library)
        stamp.write_text(fingerprint)


def _synchronise(source: Path, files: Mapping[str, bytes], options: str) -> None:
    """Write only the files that differ, so that make rebuilds only what they reach."""
    listing = source / ".files"
    former = set(listing.read_text().splitlines()) if listing.exists() else set()
    if former != files.keys():  # wmake notices neither a new header nor a vanished one.
        shutil.rmtree(source / "lnInclude", ignore_errors=True)
    for name in former - files.keys():
        (source / name).unlink(missing_ok=True)
        shutil.rmtree(source / "Make" / options, ignore_errors=True)
    for name, content in files.items():
        file = source / name
        if not file.exists() or file.read_bytes() != content:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
    listing.write_text("\n".join(files))


def _wmake(folder: Path, openfoam: OpenFOAM, toolchain: Toolchain) -> None:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # As system headers, OpenFOAM's own raise no warnings.
    headers = ("OpenFOAM", "OSspecific/POSIX", "finiteVolume", "meshTools")
    cxxflags = [f"-isystem{openfoam.sources / name / 'lnInclude'}" for name in headers]
    cxxflags += [f"-DPCGBANDIT_RELEASE={openfoam.release}"] * openfoam.org
    cxxflags += toolchain.cxxflags + ["-Werror"] * warnings_are_errors()
    environment = {
        **os.environ,
        **openfoam.variables,
        "MAKEFLAGS": f"-j{min(cores, 8)} LIB_SRC={openfoam.sources}",
        "PCGBANDIT_CXXFLAGS": shlex.join(cxxflags),
        "PCGBANDIT_LDFLAGS": shlex.join(toolchain.ldflags),
        "PCGBANDIT_LIBBIN": str(folder / "linked"),
        "PWD": str(folder / "source"),
        "WM_QUIET": "true",
    }
    if openfoam.from_conda:
        tools = [_preprocessor(folder, toolchain), openfoam.root / "bin"]
        tools += [Path(toolchain.compiler).parent, *map(Path, os.get_exec_path())]
        environment |= {"GXX": toolchain.compiler, "PATH": os.pathsep.join(map(str, tools))}
    log, suspect = folder / "build.log", folder / "objects-suspect"
    if suspect.exists():  # A killed compiler leaves half an object, which make takes for new.
        shutil.rmtree(folder / "source/Make" / openfoam.options, ignore_errors=True)
    suspect.touch()
    print(f"Building the plugin for OpenFOAM {openfoam.version}", file=sys.stderr)
    with (
        log.open("w", buffering=1) as output,
        subprocess.Popen(
            ["wmake", "libso"],
            cwd=folder / "source",
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as wmake,
    ):
        for line in wmake.stdout or ():
            output.write(line)
            step, _, name = line.strip().partition("too: ")
            if name and step.isalpha():
                print(f"  compiling {name}", file=sys.stderr)
    if not wmake.returncode or ": error: " in log.read_text().partition("link: ")[0]:
        suspect.unlink()
    if wmake.returncode or not (folder / "linked" / LIBRARY).exists():
        raise UserError(
            f"The plugin did not build for OpenFOAM {openfoam.version}. {tail(log, 30)}\n"
            f"To start afresh, remove {folder}."
        )


def _preprocessor(folder: Path, toolchain: Toolchain) -> Path:
    """wmake calls a plain `cpp`, which conda-forge's compiler has only under a longer name."""
    tools, longer = folder / "tools", Path(toolchain.compiler.removesuffix("g++") + "cpp")
    tools.mkdir(exist_ok=True)
    (tools / "cpp").unlink(missing_ok=True)
    if longer.exists():
        (tools / "cpp").symlink_to(longer)
    return tools


def warnings_are_errors() -> bool:
    return os.environ.get("PCGBANDIT_WERROR") == "1"
