"""The folders that a wheel carries inside the package and a checkout keeps at its top."""

from pathlib import Path


def bundled(name: str) -> Path:
    """Return the folder `openfoam_plugin`, `cases` or `docker`."""
    package = Path(__file__).resolve().parent
    in_wheel = package / "bundled" / name
    return in_wheel if in_wheel.is_dir() else package.parent / name
