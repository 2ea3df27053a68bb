"""What the plugin measures of a matrix, and what that says of its shape."""

from math import log2, log10, sqrt
from typing import NamedTuple


class Statistics(NamedTuple):
    """As in docs/protocol.md. The defaults stand in until a stream has sent its own."""

    rows: float = 100_000
    nonzeros: float = 700_000
    minRows: float = 100_000
    bandwidth: float = 2000
    dominance: float = 0.0
    contrast: float = 1.0
    anisotropy: float = 0.2
    foreign: bool = False

    def position(self) -> tuple[float, ...]:
        """Coordinates in which a step of 1 may call for another arm."""
        return (
            log2(self.rows + 1),
            log10(min(max(self.contrast, 1), 1e300)) / 2,
            log10(max(self.dominance, 1e-3)),
            8 * self.anisotropy,
        )

    def context(self) -> float:
        """For the contextual bandits: the dominance, which plays the part of a diagonal shift."""
        return 1 + log10(min(max(self.dominance, 1e-6), 1)) / 6

    def planar(self) -> bool:
        """Whether a cell has as few neighbours as in two dimensions, and is no tetrahedron."""
        entries = self.nonzeros / max(self.rows, 1)
        return entries < 4.5 or (entries < 5.3 and self.bandwidth < 8 * sqrt(self.rows))

    def large(self, ranks: int) -> bool:
        """Whether a multigrid adds over about 5 % to a process, which has 70 MB without a mesh."""
        return self.rows > 50_000 * ranks

    def thickness(self) -> float:
        """The cells across a slab of hexahedra, from the neighbours that its walls take away."""
        missing = 7 - self.nonzeros / max(self.rows, 1)
        return 1 if self.planar() else 2 / missing if 0 < missing < 1.7 else self.rows + 1

    def reach(self) -> float:
        """The cells that an error spreads over: about the root of the condition number."""
        across = self.rows ** (1 / 2 if self.planar() else 1 / 3)
        across = max(across, self.rows / max(self.bandwidth, 1), 1)
        shift = min(self.dominance, 1) - 1 / across  # less what open boundaries account for
        return min(across, 2 / sqrt(max(shift, 1e-9)))
