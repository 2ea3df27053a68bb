"""Reading users' arrays, and writing files safely."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.io
import scipy.sparse as sp

from pcgbandit_server.errors import UserError


@contextmanager
def replace_file(path: Path) -> Iterator[BinaryIO]:
    """An interruption leaves the old file whole."""
    partial = path.with_name(path.name + ".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path} ({error.strerror}). Choose another path.") from error


def read_array(path: Path) -> Any:
    """A sparse or dense array, by the file's suffix. None of these readers unpickles."""
    try:
        match path.suffix.lower():
            case ".npz":
                matrix = sp.load_npz(path)
                if hasattr(matrix, "check_format"):
                    matrix.check_format()  # Compiled products trust the indices
                return matrix
            case ".npy":
                return np.load(path, allow_pickle=False)
            case ".mtx":
                return scipy.io.mmread(path)
        return np.loadtxt(path, encoding="utf-8-sig", ndmin=1)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(
            f"Cannot read {path} ({error}). Save it with scipy.sparse.save_npz, numpy.save, "
            "scipy.io.mmwrite or numpy.savetxt."
        ) from error
