"""Reading users' arrays."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from pcgbandit_server.errors import UserError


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
