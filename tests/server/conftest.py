import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.serving import serving


@pytest.fixture
def folder():
    """Short enough for a socket's path."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.fixture
def serve(folder):
    """Starts `pcgbandit serve`, and returns its process and its address."""
    with ExitStack() as stack:
        yield lambda *options: stack.enter_context(serving("--state", folder / "state", *options))
