"""`python parts.py FOLDER`: cut out the Dockerfile's slow steps, each with only what it reads.

A part is a folder that Python runs. It holds the step, and the modules of ours that it imports.
"""

import importlib
import json
import sys
from pathlib import Path

PACKAGE = "pcgbandit_server"

OPENFOAM = """
from pcgbandit_server.foam.openfoam import find_openfoam

find_openfoam()
"""

PLUGIN = """
import json
from pathlib import Path

from pcgbandit_server.foam import install, plugin

listing = json.loads(Path(__file__).with_name("sources.json").read_text())
files = {name: bytes.fromhex(content) for name, content in listing.items()}
foam = install.ensure_toolchain()
plugin.build(foam.folder, files, foam.openfoam, foam.toolchain)
"""


def cut(part: Path, step: str, module: str) -> None:
    """Write `step` with all of our modules that are loaded once `module` is."""
    importlib.import_module(module)
    top = Path(str(sys.modules[PACKAGE].__file__)).parents[1]
    for name, loaded in sys.modules.items():
        if name.partition(".")[0] == PACKAGE:
            file = Path(str(loaded.__file__))
            copy = part / file.relative_to(top)
            copy.parent.mkdir(parents=True, exist_ok=True)
            # An `__init__.py` only offers names, and changes for reasons of no concern here.
            copy.write_bytes(b"" if file.name == "__init__.py" else file.read_bytes())
    (part / "__main__.py").write_text(step)


def main(folder: Path) -> None:
    cut(folder / "openfoam", OPENFOAM, f"{PACKAGE}.foam.openfoam")
    cut(folder / "plugin", PLUGIN, f"{PACKAGE}.foam.install")
    # Last, since it loads the arm catalogue, of which the plugin needs only the table.
    sources = sys.modules[f"{PACKAGE}.foam.plugin"].sources()
    listing = {name: content.hex() for name, content in sources.items()}
    (folder / "plugin/sources.json").write_text(json.dumps(listing))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
