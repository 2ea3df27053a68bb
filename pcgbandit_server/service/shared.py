"""`pcgbandit serve`: one long-lived server for many jobs."""

import logging
import math
import os
import resource
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator
from zmq.utils.monitor import recv_monitor_message

from pcgbandit_server.errors import UserError
from pcgbandit_server.service.address import Address, require_unused
from pcgbandit_server.service.checkpoint import Checkpoint
from pcgbandit_server.service.core import Core
from pcgbandit_server.service.keys import read_server_keys
from pcgbandit_server.service.messages import MAX_MESSAGE

QUEUED_REPORTS = 8  # for a connection; then the sender waits
CURVE_OVERHEAD = 64  # bytes
TICK_SECONDS = 0.2
WARNING_SECONDS = 60.0  # between two warnings of a kind
REFUSALS: dict[int, str] = {
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: (
        "Turned away a client whose key is not admitted. `pcgbandit keys` admits a new one."
    ),
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: (
        "Turned away a client whose keys do not fit. It needs a key file that was made for this "
        "server in PCGBANDIT_KEYS, or none if the server has no --keys."
    ),
}

log = logging.getLogger(__name__)


def serve(address: Address, state: Path, keys: Path | None, ready: Callable[[str], None]) -> None:
    """Answer reports until SIGINT or SIGTERM. `ready` is called with the address that was bound."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with suppress(ValueError, OSError):  # The usual 1,024 files are fewer than the jobs we hold.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    os.umask(0o077)  # Connecting to a socket file takes the right to write it.

    core = Core()
    with ExitStack() as stack:
        checkpoint = stack.enter_context(closing(Checkpoint(state, core)))
        context = stack.enter_context(zmq.Context())
        context.setsockopt(zmq.LINGER, 0)
        if keys:
            # It must outlive the socket: with no authenticator, ZeroMQ admits every client.
            authenticator = ThreadAuthenticator(context)
            authenticator.configure_curve_callback(credentials_provider=_Admitted(keys))
            authenticator.start()
            stack.callback(authenticator.stop)
        router = stack.enter_context(_router(context, keys))
        monitor = stack.enter_context(router.get_monitor_socket(sum(REFUSALS)))
        stack.callback(router.disable_monitor)
        _bind(router, address)
        if address.file:
            stack.callback(address.file.unlink, missing_ok=True)
        ready(router.getsockopt_string(zmq.LAST_ENDPOINT))

        warned: dict[int, float] = {}
        while not stop.is_set():
            _answer_for(TICK_SECONDS, router, core)
            _warn_of_refusals(monitor, warned)
            core.expire()
            checkpoint.save_if_due()


def _router(context: zmq.Context, keys: Path | None) -> zmq.Socket:
    secret = read_server_keys(keys).secret.encode() if keys else None
    router = context.socket(zmq.ROUTER)
    router.maxmsgsize = MAX_MESSAGE + CURVE_OVERHEAD
    # Not so for replies. ZeroMQ learns of delivered ones late, and drops those past its mark.
    router.rcvhwm = QUEUED_REPORTS
    router.backlog = 1024  # After a restart, all jobs come back at once.
    router.rcvtimeo = int(1000 * TICK_SECONDS)
    router.tcp_keepalive = 1  # A node that lost its power never closes its connection.
    if secret:
        router.curve_server, router.curve_secretkey = True, secret
    return router


def _bind(router: zmq.Socket, address: Address) -> None:
    if address.file:
        require_unused(address.file)
    router.ipv6 = address.endpoint.startswith("tcp://[")
    try:
        router.bind(address.endpoint)
    except zmq.ZMQError as error:
        raise UserError(
            f"Cannot listen on {address.endpoint}: {zmq.strerror(error.errno or 0)}. "
            "Choose another --address: a free port on an IP address or interface of this "
            "machine, or a new file."
        ) from None


def _answer_for(seconds: float, router: zmq.Socket, core: Core) -> None:
    """ZeroMQ takes the connections in turn, so a client that floods gets only its share."""
    end = time.monotonic() + seconds
    with suppress(zmq.Again):
        while time.monotonic() < end:
            sender, message = router.recv(), router.recv()
            while router.getsockopt(zmq.RCVMORE):  # A report is one frame.
                router.recv(copy=False)
                message = b""
            reply = core.handle(message)
            router.send(sender, zmq.SNDMORE)
            router.send(reply)


def _warn_of_refusals(monitor: zmq.Socket, warned: dict[int, float]) -> None:
    while monitor.poll(0):
        event = recv_monitor_message(monitor)["event"]
        if time.monotonic() > warned.get(event, -math.inf) + WARNING_SECONDS:
            warned[event] = time.monotonic()
            log.warning(REFUSALS[event])


class _Admitted:
    """Reads the key file for each new connection, so that a change needs no restart."""

    def __init__(self, file: Path) -> None:
        self.file, self.complaint = file, ""

    def callback(self, domain: str, key: bytes) -> bool:
        try:
            return key.decode() in read_server_keys(self.file).clients
        except UserError as error:
            if str(error) != self.complaint:
                self.complaint = str(error)
                log.warning("No client can be admitted. %s", error)
            return False
