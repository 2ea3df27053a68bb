"""`python parts.py FOLDER`: cut out the Dockerfile's slow steps, each with only what it reads.

A part is a folder that Python runs. It holds the step, and the modules of ours that it imports.
"""

import importlib
import sys
from pathlib import Path

import pcgbandit_server

TOP = Path(pcgbandit_server.__file__).parents[1]
PACKAGE = pcgbandit_server.__name__


def loaded_modules() -> dict[str, bytes]:
    modules = [module for name, module in sys.modules.items() if name.split(".")[0] == PACKAGE]
    files = [Path(str(module.__file__)) for module in modules]
    # An `__init__.py` only offers names, and changes for reasons of no concern here.
    return {
        str(file.relative_to(TOP)): b"" if file.name == "__init__.py" else file.read_bytes()
        for file in files
    }


def step(module: str, function: str) -> dict[str, bytes]:
    importlib.import_module(f"{PACKAGE}.{module}")
    main = f"from {PACKAGE}.{module} import {function}\n\n{function}()\n"
    return loaded_modules() | {"__main__.py": main.encode()}


def plugin_part() -> dict[str, bytes]:
    """Of the arm catalogue and all that it imports, the plugin's build gets only the table."""
    before = loaded_modules()
    table = importlib.import_module(f"{PACKAGE}.tuning.catalogue").plugin_table()
    catalogue = {name: b"" for name in loaded_modules() if name not in before}
    catalogue[f"{PACKAGE}/tuning/catalogue.py"] = b"def plugin_table():\n    return %r\n" % table
    sources = [file for file in (TOP / "openfoam_plugin").rglob("*") if file.is_file()]
    return (
        step("foam.install.installation", "ensure_installed")
        | catalogue
        | {str(file.relative_to(TOP)): file.read_bytes() for file in sources}
    )


def main(folder: Path) -> None:
    parts = {"openfoam": step("foam.install.openfoam", "find_openfoam"), "plugin": plugin_part()}
    for part, files in parts.items():
        for name, content in files.items():
            (folder / part / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / part / name).write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
