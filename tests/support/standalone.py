"""Builds a program on the plugin's linear algebra alone, without OpenFOAM or hypre."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pcgbandit_server.bundled_files import bundled
from pcgbandit_server.foam.install.installation import ensure_toolchain


def build(main: Path, folder: Path, flags: list[str]) -> Path:
    toolchain, plugin = ensure_toolchain().toolchain, bundled("openfoam_plugin")
    command = [toolchain.compiler, "-std=c++17", "-pthread", "-Wall", "-Wextra", "-Werror", *flags]
    includes = [*toolchain.cxxflags, "-UPCGBANDIT_HYPRE", f"-I{plugin}", f"-I{plugin.parent}"]

    def compile_one(source: Path) -> Path:
        target = folder / f"{source.parent.name}-{source.stem}.o"
        subprocess.run([*command, *includes, "-c", source, "-o", target], check=True)
        return target

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_one, [main, *sorted(plugin.glob("linalg/**/*.cpp"))]))
    subprocess.run([*command, *objects, "-o", folder / main.stem], check=True)
    return folder / main.stem
