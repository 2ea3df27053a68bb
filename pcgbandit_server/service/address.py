"""Where a shared server may listen: without keys, only where other machines cannot reach."""

import ipaddress
import re
import socket
from dataclasses import dataclass
from pathlib import Path

from pcgbandit_server.errors import UserError

MAX_SOCKET_PATH = 107  # bytes


@dataclass(frozen=True)
class Address:
    """A ZeroMQ endpoint, and its file if it is a socket in the file system."""

    endpoint: str
    file: Path | None = None


def listening_address(text: str, keyed: bool) -> Address:
    """Check `text` without opening or resolving anything."""
    text = text.strip()
    tcp = re.fullmatch(r"tcp://([\w.*-]+|\[[\w:.%]+\]):(\*|\d{1,5})", text, re.ASCII)
    if tcp and (tcp[2] == "*" or int(tcp[2]) < 65_536):
        host = "127.0.0.1" if tcp[1].lower() == "localhost" else tcp[1]
        address, private = Address(f"tcp://{host}:{tcp[2]}"), _is_loopback(host)
    elif text.startswith("ipc://@"):  # An abstract socket has no permissions.
        address, private = Address(text), False
    elif re.fullmatch("ipc://.+", text):
        address, private = _socket_file(Path(text.removeprefix("ipc://"))), True
    else:
        raise UserError(
            f"{text!r} is not an address. Write tcp://HOST:PORT, such as tcp://127.0.0.1:5757, "
            "or ipc://PATH."
        )
    if not (private or keyed):
        raise UserError(
            f"Others can reach {text}, so it needs keys. Make them with `pcgbandit keys FOLDER` "
            "and add `--keys FOLDER`, or listen on tcp://127.0.0.1:PORT."
        )
    return address


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def _socket_file(path: Path) -> Address:
    file = path.expanduser().absolute()
    if len(bytes(file)) > MAX_SOCKET_PATH:
        raise UserError(
            f"A socket's path can have {MAX_SOCKET_PATH} bytes, and {file} is longer. "
            "Name a shorter one with `--address ipc://PATH`."
        )
    return Address(f"ipc://{file}", file)


def require_unused(file: Path) -> None:
    """ZeroMQ deletes whatever is at a socket's path, be it a file or another server's socket."""
    if file.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            try:
                probe.connect(str(file))
            except ConnectionRefusedError:
                return  # A killed server left it.
        raise UserError(f"A server already listens on {file}. Use it, or choose another --address.")
    if file.exists() or file.is_symlink():
        raise UserError(f"{file} exists and is not a socket. Choose another --address.")
