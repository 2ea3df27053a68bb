"""The kernels' bandwidth, and time and memory for a cell: python -m benchmarks.kernels"""

import subprocess
import tempfile
from pathlib import Path

from tests.support.standalone import build

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        program = build(Path(__file__).with_suffix(".cpp"), Path(folder), ["-O3"])
        subprocess.run([program], check=True)
