"""The CURVE keys of a shared server and of the clients that it admits."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import zmq
from zmq.utils.z85 import Z85CHARS

from pcgbandit_server.errors import UserError
from pcgbandit_server.store.files import write_whole

FORMAT = 1
SERVER_FILE = "server.key"
MAX_BYTES = 1 << 20
_KEY = f"[{re.escape(Z85CHARS.decode())}]{{40}}"
_NAME = r"\w[\w.@-]{0,63}"
_LINE = re.compile(rf"format \d+|secret {_KEY}|client {_KEY} {_NAME}")


@dataclass(frozen=True)
class ServerKeys:
    """The content of a server's key file."""

    secret: str
    clients: dict[str, str]  # from public key to name


def server_file(given: Path) -> Path:
    """The server's key file, named by itself or by its folder."""
    return given / SERVER_FILE if given.is_dir() else given


def read_server_keys(file: Path) -> ServerKeys:
    advice = f"`pcgbandit keys FOLDER` makes a {SERVER_FILE}."
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            lines = [line.split() for line in stream.read(MAX_BYTES).splitlines()]
    except OSError as error:
        raise UserError(f"Cannot read the keys in {file}: {error.strerror}. {advice}") from None
    if any(words[:1] == ["server"] for words in lines):
        raise UserError(f"{file} is a client's key file. Give the server its {SERVER_FILE}.")
    for number, words in enumerate(lines, 1):
        if words and not _LINE.fullmatch(" ".join(words)):
            raise UserError(f"Line {number} of {file} is not a key. Mend or remove it. {advice}")
    secrets = [words[1] for words in lines if words[:1] == ["secret"]]
    if ["format", str(FORMAT)] not in lines or len(secrets) != 1:
        raise UserError(f"{file} is not a server's key file in format {FORMAT}. {advice}")
    return ServerKeys(secrets[0], {w[1]: w[2] for w in lines if w[:1] == ["client"]})


def admit(folder: Path, name: str) -> Path | None:
    """Make the key file of the client `name`, and the server's if need be.

    Returns None if the server admits a client of that name already. No key is ever replaced.
    """
    if not re.fullmatch(_NAME, name) or f"{name}.key".lower() == SERVER_FILE:
        raise UserError(
            f"{name!r} cannot name a client. Use up to 64 letters, digits and the signs "
            "`._@-`, and not the word `server`."
        )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    file, client = folder / SERVER_FILE, folder / f"{name}.key"
    if not file.exists():
        _create(file, f"format {FORMAT}\nsecret {zmq.curve_keypair()[1].decode()}\n")
    keys = read_server_keys(file)
    if name in keys.clients.values():
        return None
    if client.exists():
        raise UserError(
            f"{client} exists, but {file} does not admit it. Remove it, or choose another name."
        )
    server = zmq.curve_public(keys.secret.encode()).decode()
    public, secret = (key.decode() for key in zmq.curve_keypair())
    _create(client, f"server {server}\npublic {public}\nsecret {secret}\n")
    lines = [*file.read_bytes().splitlines(), f"client {public} {name}\n".encode()]
    write_whole(file.resolve(), b"\n".join(lines))
    return client


def _create(file: Path, text: str) -> None:
    """A new file that only its owner can read, or none at all."""
    descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "w", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        file.unlink()
        raise UserError(f"Cannot write {file}: {error.strerror}. Free some space.") from None
