"""`pcgbandit install` and `pcgbandit env`."""


def install() -> None:
    """Build the plugin for the active OpenFOAM; with none active, download one first."""
    from pcgbandit_server.foam.install.installation import ensure_installed

    foam = ensure_installed()
    print(f"OpenFOAM {foam.openfoam.version}: {foam.openfoam.root}")
    print(f"Plugin: {foam.library}")
    print('To use them in this shell: eval "$(pcgbandit env)"')


def env() -> None:
    """Print the shell exports that activate OpenFOAM and the plugin.

    Use it as: eval "$(pcgbandit env)"
    """
    from pcgbandit_server.foam.install.installation import ensure_installed

    print(ensure_installed().exports())
