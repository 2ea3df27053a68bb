"""Which of OpenFOAM's two forks is active. With none, it is openfoam.com, which we provide."""

import os
import re
from collections.abc import Mapping


def is_org(environment: Mapping[str, str] = os.environ) -> bool:
    """openfoam.org numbers its releases 2.4.0, 13 or dev, and sets no FOAM_API."""
    version = environment.get("WM_PROJECT_VERSION", "")
    return (
        bool(environment.get("WM_PROJECT_DIR"))
        and not {"FOAM_API", "WM_FORK"} & environment.keys()
        and re.fullmatch(r"dev|\d\d?(\..*)?", version) is not None
    )
