"""Runs one command in a container as if it were a child process."""

import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from docker.client import DockerClient
from docker.errors import APIError

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.containers.engine import allowed_cpus

INTERRUPTED = 130
SHARED_MEMORY = "2g"  # MPI's ranks talk through it. Only what they use is taken.


def run_container(
    engine: DockerClient,
    image: str,
    command: Sequence[str],
    environment: dict[str, str],
    **settings: Any,
) -> int:
    """Show the output, and return the exit status. The container is gone afterwards.

    The first Ctrl-C, SIGTERM or SIGHUP stops the command, and a second one kills it.
    """
    terminal = sys.stdout.isatty() and sys.stderr.isatty()
    environment = {"USER": "pcgbandit", "PYTHONUNBUFFERED": "1"} | environment
    if terminal:
        environment["TERM"] = os.environ.get("TERM", "dumb")
        environment["COLUMNS"] = str(shutil.get_terminal_size().columns)
    with _collected_signals() as received:
        container = engine.containers.create(
            image,
            entrypoint=list(command),
            environment=environment,
            init=True,
            tty=terminal,
            shm_size=SHARED_MEMORY,
            cpuset_cpus=allowed_cpus(engine),
            labels=["pcgbandit"],
            log_config={"type": "none"},
            security_opt=["label=disable"],  # SELinux would keep it from the mounted folders.
            **_as_caller(engine),
            **settings,
        )
        try:
            chunks = container.attach(stream=True, demux=True)
            relay = threading.Thread(target=_relay, args=(chunks,), daemon=True)
            container.start()
            relay.start()
            passed_on = 0
            while relay.is_alive():
                relay.join(0.1)
                if passed_on < len(received):
                    with suppress(APIError):  # It has just ended.
                        container.kill("SIGKILL" if passed_on else "SIGTERM")
                    passed_on += 1
            status = int(container.wait()["StatusCode"])
            container.reload()
        finally:
            container.remove(force=True)
    if status and container.attrs["State"]["OOMKilled"]:
        raise UserError(
            "The container ran out of memory. Give Docker more, or lower the --resolution."
        )
    return INTERRUPTED if received else status


def _as_caller(engine: DockerClient) -> dict[str, Any]:
    security = engine.info()["SecurityOptions"] or ()
    if "name=rootless" in security:
        return {"user": "0:0"}  # Such an engine maps the container's root to the caller.
    caller = {"user": f"{os.getuid()}:{os.getgid()}", "group_add": list(map(str, os.getgroups()))}
    # An engine that shifts user ids would make the caller somebody who cannot write the results.
    return caller | ({"userns_mode": "host"} if "name=userns" in security else {})


def _relay(chunks: Iterable[tuple[bytes | None, bytes | None]]) -> None:
    for pair in chunks:
        for stream, chunk in zip((sys.stdout, sys.stderr), pair, strict=True):
            with suppress(OSError):  # A closed pipe or terminal must not block the solver.
                stream.buffer.write(chunk or b"")
                stream.buffer.flush()


@contextmanager
def _collected_signals() -> Iterator[list[int]]:
    """An exception between the engine's making a container and its saying so would leak it."""
    received: list[int] = []
    former = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN  # nohup has the last word.
    }
    try:
        yield received
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)
