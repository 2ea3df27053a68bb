"""How much a server holds at most."""

from typing import NamedTuple


class Limits(NamedTuple):
    """A report that would pass one of these is refused."""

    jobs: int = 1024
    idle_seconds: float = 3600.0  # then a job is forgotten; it can come back with its saved state
    groups: int = 256  # then the one that was used least recently is forgotten
    bandits: int = 256  # in a job, a group or a saved state
    arms: int = 1024  # in a bandit
