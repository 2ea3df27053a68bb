"""Watches a case that runs in a container."""

import time

from pcgbandit_server.store.runs import read_runs


def wait_for(condition, process=None):
    """Return the condition's first true value. `process` must not end before."""
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert process is None or process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return value


def learning_events(case):
    """How many distributions a server has sent."""
    return sum(bool(event.get("bandits")) for run in read_runs(case) for event in run.events)
