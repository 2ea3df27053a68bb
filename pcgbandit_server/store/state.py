"""The file that a run resumes from, as far as Python needs it: the learner's bytes."""

from pathlib import Path

import msgpack

from pcgbandit_server.store.files import check_format, write_whole
from pcgbandit_server.store.runs import store_folder

FORMAT = 1


def state_file(case: Path) -> Path:
    return store_folder(case) / "state.msgpack"


def read_learner(case: Path) -> bytes:
    """Raises OSError, or ValueError if the file is no state."""
    state = msgpack.unpackb(state_file(case).read_bytes())
    if not isinstance(state, dict):
        raise ValueError("it is no state")
    check_format(state.get("format"), state_file(case), FORMAT)
    if not isinstance(state.get("learner"), bytes):
        raise ValueError("it holds no learner")
    return state["learner"]


def write_learner(case: Path, learner: bytes) -> None:
    state = {"format": FORMAT, "choices": {}, "learner": learner}
    write_whole(state_file(case), msgpack.packb(state))
