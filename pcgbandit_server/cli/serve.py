"""`pcgbandit serve` and `pcgbandit keys`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def serve(
    address: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="tcp://HOST:PORT or ipc://PATH. Default: a private socket in the state folder.",
        ),
    ] = None,
    state: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Keeps what groups learn. Default: PCGBANDIT_HOME/server."
        ),
    ] = None,
    keys: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="The folder of `pcgbandit keys`, or its server.key. Needed beyond loopback.",
        ),
    ] = None,
) -> None:
    """Run one server for many jobs, until Ctrl-C or SIGTERM."""
    import logging

    from pcgbandit_server.foam.install.home import home
    from pcgbandit_server.service import shared
    from pcgbandit_server.service.address import listening_address
    from pcgbandit_server.service.keys import server_file

    def ready(endpoint: str) -> None:
        print(f"Listening on {endpoint}\nState: {folder}\nTo use it, in each job's shell:")
        print(f"  export PCGBANDIT_SERVER={shlex.quote(_for_clients(endpoint))}")
        if keys:
            print("  export PCGBANDIT_KEYS=CLIENT_KEY_FILE")
        print("  export PCGBANDIT_GROUP=NAME  # only for jobs that learn together", flush=True)

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%F %T", level=logging.INFO)
    folder = (state or home() / "server").expanduser().absolute()
    checked = listening_address(address or f"ipc://{folder}/socket", keyed=keys is not None)
    shared.serve(checked, folder, server_file(keys.expanduser()) if keys else None, ready)


def _for_clients(endpoint: str) -> str:
    import socket

    for everywhere in ("0.0.0.0", "[::]"):
        endpoint = endpoint.replace(f"tcp://{everywhere}:", f"tcp://{socket.gethostname()}:")
    return endpoint


def keys(
    folder: Annotated[Path, typer.Argument(help="Holds server.key and the clients' key files.")],
    clients: Annotated[
        list[str] | None, typer.Argument(help="A name for each client. Default: client.")
    ] = None,
) -> None:
    """Make the keys for a server that other machines reach, or admit more clients to it."""
    from pcgbandit_server.service.keys import SERVER_FILE, admit

    folder = folder.expanduser().absolute()
    for name in clients or ["client"]:
        if file := admit(folder, name):
            print(f"For the jobs of {name}: export PCGBANDIT_KEYS={shlex.quote(str(file))}")
        else:
            print(f"{name} is admitted already, and keeps its key")
    print(f"For the server: --keys {shlex.quote(str(folder / SERVER_FILE))}")
