"""How much a server holds at most."""

from typing import NamedTuple

MAX_STREAMS = 1024  # in a job, as in the plugin


class Limits(NamedTuple):
    """A report that would pass one of these is refused."""

    jobs: int = 1024
    idle_seconds: float = 3600.0  # then a job is forgotten; it can come back with its saved state
    groups: int = 256  # then the one that was used least recently is forgotten
    bandits: int = MAX_STREAMS  # in a job, a group or a saved state: one for each stream
    arms: int = 1024  # in a bandit
