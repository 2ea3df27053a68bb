"""Does Tsallis-INF stay finite over ten million rounds? `python -m benchmarks.endurance IW`."""

import sys

from tests.support.endurance import endure

for name in sys.argv[1:] or ["IW", "RV"]:
    print(name, endure(name, 10_000_000))
