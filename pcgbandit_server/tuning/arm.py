"""An arm of the OpenFOAM plugin, as data."""

from typing import NamedTuple

Config = dict[str, bool | int | float | str]


class Arm(NamedTuple):
    """`config` is as in docs/protocol.md, and `description` is for reports."""

    name: str
    config: Config
    description: str
