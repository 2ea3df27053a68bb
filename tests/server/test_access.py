"""Who can reach the server: addresses and keys. Only loopback and own sockets are ever bound."""

import stat
from contextlib import suppress

import pytest
import zmq
from typer.testing import CliRunner

from pcgbandit_server.cli.main import app
from pcgbandit_server.errors import UserError
from pcgbandit_server.service.address import listening_address, require_unused
from pcgbandit_server.service.keys import admit, read_server_keys
from tests.server.clients import BUILTIN, Client

LOOPBACK = ("--address", "tcp://127.0.0.1:*")


@pytest.mark.parametrize(
    "host", ["*", "0.0.0.0", "[::]", "192.0.2.1", "eth0", "127.0.0.1.example", "localhost.example"]
)
def test_any_other_address_than_loopback_needs_keys(host):
    with pytest.raises(UserError, match="pcgbandit keys"):
        listening_address(f"tcp://{host}:5757", keyed=False)
    assert listening_address(f"tcp://{host}:5757", keyed=True).endpoint == f"tcp://{host}:5757"


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.8.8", "[::1]"])
def test_loopback_needs_none(host):
    assert listening_address(f" tcp://{host}:1\n", keyed=False).endpoint == f"tcp://{host}:1"


@pytest.mark.parametrize(
    "text",
    ["", "5757", "tcp://lo", "tcp://127.0.0.1:65536", "tcp://127.0.0.1:1;lo:2", "udp://lo:1"],
)
def test_what_is_no_address_is_refused(text):
    with pytest.raises(UserError, match="is not an address"):
        listening_address(text, keyed=True)


def test_a_socket_that_every_user_could_open_needs_keys(serve, folder):
    with pytest.raises(RuntimeError, match="needs keys"):
        serve("--address", f"ipc://@{folder.name}")


def test_a_socket_path_must_be_short_and_free(folder):
    with pytest.raises(UserError, match="107 bytes"):
        listening_address(f"ipc://{folder}/{'x' * 107}", keyed=False)
    (folder / "thesis").write_text("kept")
    with pytest.raises(UserError, match="is not a socket"):
        require_unused(folder / "thesis")


def test_the_command_makes_private_keys_and_never_replaces_one(folder):
    def keys(*names):
        return CliRunner().invoke(app, ["keys", str(folder / "new keys"), *names])

    assert f"PCGBANDIT_KEYS='{folder}/new keys/client.key'" in keys().output
    client = (folder / "new keys/client.key").read_text()
    assert [line.split()[0] for line in client.splitlines()] == ["server", "public", "secret"]
    assert "client is admitted already" in keys("client", "zoë").output
    assert (folder / "new keys/client.key").read_text() == client
    admitted = read_server_keys(folder / "new keys/server.key").clients
    assert list(admitted.values()) == ["client", "zoë"]
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.glob("*/*.key")} == {0o600}
    for name in ("../up", "server", "two words"):
        assert keys(name).exit_code == 1
    assert len(list(folder.rglob("*.key"))) == 3


def test_a_key_file_survives_an_editor(folder):
    admit(folder, "first")
    file = folder / "server.key"
    clean = read_server_keys(file)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b" \r\n\r\n").rstrip())
    assert read_server_keys(file) == clean
    admit(folder, "second")
    assert list(read_server_keys(file).clients.values()) == ["first", "second"]


def test_a_wrong_key_file_is_explained(folder):
    client, file = admit(folder, "client"), folder / "server.key"
    with pytest.raises(UserError, match="is a client's key file"):
        read_server_keys(client)
    with pytest.raises(UserError, match="No such file"):
        read_server_keys(folder / "absent")
    file.write_text(file.read_text().replace("secret ", "secret x"))
    with pytest.raises(UserError, match=r"Line 2 of .* is not a key"):
        read_server_keys(file)
    file.write_text("")
    with pytest.raises(UserError, match="not a server's key file"):
        read_server_keys(file)


def is_turned_away(address, keys):
    client = Client(address, keys)
    with client.socket:
        with suppress(zmq.Again):  # The connection is closed already.
            client.socket.send(client.first_report(), zmq.DONTWAIT)
        return not client.socket.poll(500)


def test_only_admitted_clients_are_answered_and_a_change_needs_no_restart(serve, folder):
    known, revoked = admit(folder / "ours", "known"), admit(folder / "ours", "revoked")
    server, address = serve(*LOOPBACK, "--keys", folder / "ours")
    assert Client(address, revoked).first_leader() == BUILTIN

    file = folder / "ours/server.key"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
    assert is_turned_away(address, revoked)
    assert "key is not admitted" in server.stderr.readline()
    assert is_turned_away(address, admit(folder / "theirs", "stranger"))
    assert "keys do not fit" in server.stderr.readline()
    assert is_turned_away(address, None)

    assert Client(address, known, seed=1).first_leader() == BUILTIN
    assert Client(address, admit(folder / "ours", "late"), seed=2).first_leader() == BUILTIN
    file.unlink()
    assert is_turned_away(address, known)
