"""The server that a job starts for itself: `python -m pcgbandit_server.service.private FOLDER`.

Its whole CPU time is the job's overhead, start-up included, so it imports little.
"""

import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

STANDARD_INPUT = 0


def start() -> Callable[[bytes], bytes]:
    """Import the learner, and return what answers a report."""
    gc.disable()  # nothing that the imports make is garbage
    from .core import Core
    from .limits import Limits

    return Core(Limits(idle_seconds=float("inf"))).handle


def serve(socket_path: str, handle: Callable[[bytes], bytes]) -> None:
    """Answer reports until standard input closes, which it does however the job ends."""
    import zmq

    from .messages import MAX_MESSAGE

    gc.freeze()
    gc.enable()
    socket = zmq.Context().socket(zmq.ROUTER)
    socket.setsockopt(zmq.MAXMSGSIZE, MAX_MESSAGE)
    socket.bind(f"ipc://{socket_path}")
    watched: list = [(socket, zmq.POLLIN), (STANDARD_INPUT, zmq.POLLIN)]
    while True:
        for source, _ in zmq.zmq_poll(watched, -1):
            if source is socket:
                sender, *_, message = socket.recv_multipart()
                socket.send_multipart([sender, handle(message)])
            elif not os.read(STANDARD_INPUT, 4096):
                return


def main() -> None:
    """Serve, remove the folder, and leave without the interpreter's slow shutdown."""
    if len(sys.argv) != 2:
        sys.exit("usage: python -m pcgbandit_server.service.private FOLDER")
    folder = sys.argv[1]
    socket_path = os.path.join(folder, "socket")
    # Ctrl-C reaches the whole process group, and the solver may still want to save its state.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
    try:
        serve(socket_path, start())
    finally:
        with suppress(OSError):
            os.unlink(socket_path)
        with suppress(OSError):
            os.rmdir(folder)
    os._exit(0)


if __name__ == "__main__":
    main()
