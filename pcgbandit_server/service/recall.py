"""What a job's bandits take from earlier runs and from their group, and what they give back."""

from collections.abc import Callable, Collection
from typing import Any

from . import memory
from .memory import Memory
from .naming import signature
from .tuner import Tuner

SAVE_SPACING, SAVE_SECONDS = 2.0, 30.0  # of solving between saves under one leader: least and most
SAVE_GROWTH, SAVE_STEPS = 0.25, 20  # by which a bandit's run must have grown for the earlier one


class Recall:
    """`note` takes a line for the solver's log. Each memory holds at most `limit` bandits."""

    def __init__(self, stored: bytes | None, limit: int, note: Callable[[str], None]) -> None:
        self.limit, self.note = limit, note
        self.damaged = False  # the case's own state is, and the plugin has not been told
        self.state = self._opened(stored, own=True)
        self.warm: Memory = {}
        self.solved_at_save = 0.0

    def _opened(self, stored: bytes | None, own: bool) -> Memory:
        try:
            found = memory.checked(memory.opened(stored)) if stored else {}
        except ValueError as error:
            self._refuse(error, own)
            return {}
        return dict(list(found.items())[-self.limit :])

    def _refuse(self, error: ValueError, own: bool) -> None:
        self.damaged |= own
        if not own:
            self.note(f"warmStart is ignored, because {error}")

    def offer(self, warm_start: bytes | None) -> None:
        """Take the first warm start that any entry names."""
        self.warm = self.warm or self._opened(warm_start, own=False)

    def start(self, tuner: Tuner) -> None:
        """Resume, or else start warm."""
        own = _entry(self.state, tuner)
        try:
            if entry := own or _entry(self.warm, tuner):
                tuner.restore(entry)
                case = "this" if own else "another"
                self.note(f"{tuner.name} starts from what {case} case learned")
            elif self.warm:
                self.note(f"the warmStart case has no bandit like {tuner.name}")
        except ValueError as error:
            self._refuse(error, bool(own))

    def consult(self, tuners: Collection[Tuner], group: Memory) -> None:
        """Take in what is new in the group."""
        for tuner in tuners:
            entry = _entry(group, tuner)
            if entry and entry is not tuner.shared and tuner.regime and not tuner.deterministic:
                tuner.shared = entry
                try:
                    tuner.restore(entry)
                except ValueError:
                    group.pop(tuner.signature, None)

    def share(self, tuners: Collection[Tuner], group: Memory) -> None:
        """Tell the group what these have learned."""
        for tuner in tuners:
            room = tuner.signature in group or len(group) < self.limit
            if room and tuner.learner.steps and not tuner.deterministic:
                group[tuner.signature] = tuner.shared = tuner.export()

    def due(self, tuners: Collection[Tuner], solved: float) -> bool:
        """Whether to save, after so many seconds of solving."""
        unsaved = solved - self.solved_at_save
        grown = any(tuner.due(tuner.saved, SAVE_GROWTH, SAVE_STEPS) for tuner in tuners)
        led_anew = any(tuner.saved[1] not in ("", tuner.learner.leader) for tuner in tuners)
        return led_anew or unsaved > (SAVE_SPACING if grown else SAVE_SECONDS)

    def save(self, tuners: Collection[Tuner], solved: float) -> dict[str, Any]:
        """A reply's `save`."""
        self.solved_at_save = solved
        choices: dict[str, str] = {}
        for tuner in (tuner for tuner in tuners if not tuner.undecided):
            tuner.saved = (tuner.learner.steps, tuner.learner.leader)
            if tuner.regime:
                self.state.pop(tuner.signature, None)
                self.state[tuner.signature] = tuner.export()
            choices |= dict.fromkeys(tuner.streams.values(), tuner.learner.leader)
        self.state = dict(list(self.state.items())[-self.limit :])
        return {"choices": choices, "learner": memory.pack(self.state)}


def _entry(known: Memory, tuner: Tuner) -> dict[str, Any] | None:
    """A bandit of like fields also takes what its first field learned alone."""
    return known.get(tuner.signature) or known.get(signature(tuner.example, alone=True))
