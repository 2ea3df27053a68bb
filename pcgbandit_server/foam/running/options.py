"""What `run` and `compare` may change about a case."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Options:
    """None leaves it as the case has it. `start` is the option --from."""

    end_time: float | None = None
    steps: int | None = None
    resolution: float | None = None
    ranks: int | None = None
    fields: Sequence[str] | None = None
    start: str | None = None
    script: str | None = None
    repeats: int | None = None
    second_solver: bool = True

    def flags(self) -> Iterator[str]:
        """The same as command-line options."""
        for name, value in asdict(self).items():
            flag = "from" if name == "start" else name.replace("_", "-")
            for item in value if isinstance(value, list | tuple) else [value]:
                if item is False:
                    yield f"--no-{flag}"
                elif item is not None and item is not True:
                    yield f"--{flag}={item}"
