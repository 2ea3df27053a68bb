"""`--docker`: the same command again, in a container that sees only the case."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from docker.types import Mount

from pcgbandit_server.bundled_files import bundled
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.containers.container import run_container
from pcgbandit_server.foam.containers.engine import connected
from pcgbandit_server.foam.containers.image import ensure_image
from pcgbandit_server.foam.running import scripts
from pcgbandit_server.foam.running.copying import copy_case, require_empty, require_outside
from pcgbandit_server.foam.running.neighbours import neighbours
from pcgbandit_server.foam.running.options import Options
from pcgbandit_server.foam.running.recipes import Recipe, bundled_recipes, find_folder
from pcgbandit_server.foam.running.run import default_output

PASSED_ON = ("PCGBANDIT_SERVER", "PCGBANDIT_GROUP", "PCGBANDIT_ISA", "PCGBANDIT_AUDIT")
KEYS = "/run/pcgbandit/client.key"
SOCKET = "/run/pcgbandit/socket"
NOT_FOUND = 127


def launch(command: str, source: str, output: Path | None, suffix: str, options: Options) -> int:
    """Run `pcgbandit COMMAND` in the image, and return its exit status.

    Folders have the same paths there as here, so its messages hold for the caller.
    """
    case = _own_case(source)
    recipe = Recipe((case or Path(source)).name, [case or bundled("cases")])
    output = (output or default_output(recipe, suffix)).expanduser().resolve()
    require_outside(output, recipe.sources[0])
    require_empty(output)
    environment, mounts, network = _way_to_server()
    named = str(case or source)
    words = ["pcgbandit", command, f"--output={output}", *options.flags(), "--", named]

    with connected() as engine:
        image = ensure_image(engine)
        with _folder_mounts(case, output, options) as folders:
            status = run_container(
                engine,
                image,
                words,
                environment,
                mounts=mounts + folders,
                network_mode=network,
                hostname="localhost" if network == "none" else None,  # MPI looks its own name up.
            )
    if status == NOT_FOUND:
        raise UserError(
            f"The image {image} has no `pcgbandit` command. Unset PCGBANDIT_IMAGE to have the "
            "right one built; another base goes in PCGBANDIT_BASE_IMAGE."
        )
    return status


def _own_case(source: str) -> Path | None:
    """None for what the image holds: a bundled case, or a tutorial named by its path."""
    path = Path(source).expanduser()
    tutorial = "/" in source.rstrip("/") and source[0].isalpha() and not path.is_dir()
    return None if tutorial or source in bundled_recipes() else find_folder(source, None).resolve()


@contextmanager
def _folder_mounts(case: Path | None, output: Path, options: Options) -> Iterator[list[Mount]]:
    existed = output.exists()
    output.mkdir(parents=True, exist_ok=True)
    mounts = [Mount(str(output), str(output), "bind")]
    try:
        with tempfile.TemporaryDirectory(prefix="pcgbandit-") as scratch:
            for number, path in enumerate(_inputs(case, output, options) if case else ()):
                source = path
                # A link may lead out of the folder, where the container cannot follow it.
                if any(each.is_symlink() for each in path.rglob("*")):
                    copy_case(path, source := Path(scratch, str(number)))
                mounts.append(_read_only(source, str(path)))
            yield mounts
    finally:
        if not existed:
            with suppress(OSError):
                output.rmdir()  # Only if nothing was written.


def _inputs(case: Path, output: Path, options: Options) -> list[Path]:
    """The case, and what any script that may run refers to. Choosing one could need OpenFOAM."""
    named = case / (options.script or scripts.USUAL)
    candidates = [] if options.start else [named] if named.is_file() else scripts.scripts_in(case)
    beside = {path for script in (None, *candidates) for path in neighbours(case, script, output)}
    return [case, *sorted(beside)]


def _way_to_server() -> tuple[dict[str, str], list[Mount], str]:
    """The container has no network and no other file, unless a shared server is named."""
    environment = {name: os.environ[name] for name in PASSED_ON if os.environ.get(name)}
    server, mounts = environment.get("PCGBANDIT_SERVER", ""), []
    if server.startswith("ipc://") and (socket := Path(server.removeprefix("ipc://"))).is_socket():
        mounts.append(_read_only(socket, SOCKET))
        environment["PCGBANDIT_SERVER"] = f"ipc://{SOCKET}"
    if "://" in server and (keys := os.environ.get("PCGBANDIT_KEYS")):
        if not Path(keys).is_file():
            raise UserError(
                f"PCGBANDIT_KEYS names {keys}, which is not a file. "
                "Name a client's key file from `pcgbandit keys`."
            )
        mounts.append(_read_only(Path(keys), KEYS))
        environment["PCGBANDIT_KEYS"] = KEYS
    return environment, mounts, "host" if server.startswith("tcp://") else "none"


def _read_only(path: Path, target: str) -> Mount:
    return Mount(target, str(path.resolve()), "bind", read_only=True)
