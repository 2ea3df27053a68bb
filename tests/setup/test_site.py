"""Installing at a site: its own mirror and certificates, and its file systems."""

import errno
import fcntl
import hashlib
import io
import json
import ssl
import subprocess
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install import channel, conda
from pcgbandit_server.foam.install.home import locked

VARIABLES = ("CONDA_CHANNEL_ALIAS", "CONDA_SSL_VERIFY", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def publish(folder, *packages):
    """A channel whose packages, given as (name, version), each hold a file of their name."""
    (folder / "noarch").mkdir(parents=True, exist_ok=True)
    index = {}
    for name, version in packages:
        record = {"name": name, "version": version, "build": "0", "build_number": 0}
        record |= {"depends": [], "subdir": "noarch", "noarch": "generic"}
        paths = {"paths_version": 1, "paths": [{"_path": name, "path_type": "hardlink"}]}
        members = {"info/index.json": json.dumps(record), "info/paths.json": json.dumps(paths)}
        file = folder / "noarch" / f"{name}-{version}-0.tar.bz2"
        with tarfile.open(file, "w:bz2") as archive:
            for path, text in (members | {name: version}).items():
                member = tarfile.TarInfo(path)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        index[file.name] = record | {"sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
    (folder / "noarch/repodata.json").write_text(json.dumps({"packages": index}))


@pytest.fixture
def condarc(tmp_path, monkeypatch):
    """The only settings that count."""
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(channel, "CONDARC_FILES", ["$CONDARC"])
    monkeypatch.setenv("CONDARC", str(tmp_path / "condarc"))
    monkeypatch.setenv("PCGBANDIT_HOME", str(tmp_path / "home"))
    return tmp_path / "condarc"


@pytest.fixture
def mirror(stock, tmp_path, monkeypatch):
    """The address of a server on this machine, with the certificate `site.pem`."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
    command += " -out site.pem -subj /CN=mirror -addext subjectAltName=IP:127.0.0.1"
    command += " -addext basicConstraints=CA:FALSE"
    subprocess.run(command.split(), cwd=tmp_path, env=stock.environment, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "site.pem", tmp_path / "key.pem")
    publish(tmp_path / "served/conda-forge", ("one", "1"))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_mirror_is_used_once_its_certificate_is_trusted(mirror, condarc, tmp_path):
    condarc.write_text(f"channel_alias: {mirror}\n")
    with pytest.raises(UserError, match="ssl_verify"):
        conda.provision("prefix", ["one"])
    condarc.write_text(f"channel_alias: {mirror}\nssl_verify: {tmp_path / 'site.pem'}\n")
    assert (conda.provision("prefix", ["one"]) / "one").read_text() == "1"


def test_a_new_need_is_added_to_a_prefix_and_the_rest_stays(condarc, tmp_path):
    condarc.write_text(f"channel_alias: {tmp_path.as_uri()}\n")
    publish(tmp_path / "conda-forge", ("one", "1"))
    prefix = conda.provision("prefix", ["one"])
    publish(tmp_path / "conda-forge", ("one", "1"), ("one", "2"), ("two", "2"))
    conda.provision("prefix", ["one", "two"])
    assert [(prefix / name).read_text() for name in ("one", "two")] == ["1", "2"]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("", ("conda-forge", True, "")),
        ("channels: [defaults, conda-forge]\nssl_verify: false", ("conda-forge", False, "")),
        ("channels: [a, 'file:///m/conda-forge']", ("file:///m/conda-forge", True, "")),
        ("custom_channels: {conda-forge: 'file:///m/'}", ("file:///m/conda-forge", True, "")),
        (
            "mirrored_channels: {conda-forge: ['file:///m']}\nssl_verify: /",
            ("file:///m", True, "/"),
        ),
    ],
)
def test_condas_settings_are_followed(text, expected, condarc):
    condarc.write_text(text)
    assert channel.find_channel() == expected


def test_variables_override_the_file(condarc, monkeypatch):
    condarc.write_text("channel_alias: file:///a")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", "file:///b")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(condarc))
    assert channel.find_channel() == ("file:///b/conda-forge", True, str(condarc))


@pytest.mark.parametrize(
    "text, message",
    [("a: [", "no valid condarc"), ("- a", "no valid condarc"), ("ssl_verify: /no", "not exist")],
)
def test_bad_settings_are_named(text, message, condarc):
    condarc.write_text(text)
    with pytest.raises(UserError, match=message):
        channel.find_channel()


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_flock_is_explained(number, tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(number, "as the file system says")

    monkeypatch.setattr(fcntl, "flock", flock)
    with pytest.raises(UserError, match=r"has no flock.*PCGBANDIT_HOME"), locked(tmp_path / "a"):
        pass
