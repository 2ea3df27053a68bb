"""`pcgbandit install` and `pcgbandit env`."""

import os
from typing import Annotated

import typer

User = Annotated[
    bool, typer.Option("--user", help="Also put it in FOAM_USER_LIBBIN, so no `eval` is needed.")
]


def install(user: User = False) -> None:
    """Build the plugin for the active OpenFOAM; with none active, download one first."""
    from pcgbandit_server.foam.install.installation import ensure_installed

    foam = ensure_installed()
    print(f"OpenFOAM {foam.openfoam.version}: {foam.openfoam.root}")
    print(f"Plugin: {foam.library}")
    if user:
        print(f"OpenFOAM finds it as {foam.link_into_user_libbin()}")
    if not user or "WM_PROJECT_DIR" not in os.environ:
        print('To use them in this shell: eval "$(pcgbandit env)"')


def env() -> None:
    """Print the shell exports that activate OpenFOAM and the plugin.

    Use it as: eval "$(pcgbandit env)"
    """
    from pcgbandit_server.foam.install.installation import ensure_installed

    print(ensure_installed().exports())
