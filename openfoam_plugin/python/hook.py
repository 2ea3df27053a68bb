"""hatchling's hook, which puts the compiled core in a wheel, or in an editable checkout."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "pcgbandit_server/sparse"
EXCUSE = "_core.missing"  # BanditSolver shows it in place of a module that is not there


class CoreHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sys.path.insert(0, self.root)
        self.scratch = Path(tempfile.mkdtemp())
        editable = version == "editable"
        file = self._compile(editable)
        if file and editable:
            shutil.copy(file, Path(self.root, PACKAGE))
        elif file:
            build_data["force_include"][str(file)] = f"{PACKAGE}/{file.name}"
            build_data["pure_python"] = file.name == EXCUSE
            build_data["infer_tag"] = file.name != EXCUSE

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.scratch)

    def _compile(self, in_place: bool) -> Path | None:
        """Nothing but BanditSolver needs the core, so all else is installed even without it."""
        from pcgbandit_server.errors import UserError
        from pcgbandit_server.foam.install.home import home, locked
        from pcgbandit_server.sparse import bindings

        cause = "PCGBANDIT_CORE was 'no'." if sys.platform == "linux" else "It needs Linux."
        if sys.platform == "linux" and os.environ.get("PCGBANDIT_CORE") != "no":
            try:
                with locked(home() / "builds" / "probe"):
                    pass
            except UserError:
                os.environ["PCGBANDIT_HOME"] = str(self.scratch)
            try:
                return bindings.build_in_place() if in_place else bindings.build()
            except UserError as error:
                if bindings.is_strict():
                    raise
                cause = str(error)
        self.app.display_warning(f"BanditSolver is left out. {cause}")
        (self.scratch / EXCUSE).write_text(cause, encoding="utf-8")
        return self.scratch / EXCUSE
