"""What all stored files share: they are replaced whole, and they state their format."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

from pcgbandit_server.errors import UserError


def stage(path: Path, content: bytes) -> Path:
    """A synced draft beside `path`, with that file's mode and owner, ready for `os.replace`.

    Raises OSError, and then leaves no draft.
    """
    draft = path.with_name(f".pcgbandit-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            like = (path if path.exists() else path.parent).stat()
            if path.exists():
                draft.chmod(like.st_mode & 0o777)
            # Root, as in a container, may keep the owner; anyone may keep a group that they are in.
            with suppress(OSError):
                os.chown(draft, like.st_uid if os.geteuid() == 0 else -1, like.st_gid)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    return draft


def write_whole(path: Path, content: bytes) -> None:
    """Make or replace a file, and its folder. A failure or a kill leaves the old file as it was."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = stage(path, content)
        try:
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. "
            "Check its folder's permissions and free space, or choose another."
        ) from error


def check_format(version: object, path: Path, newest: int = 1) -> None:
    """Refuse a file of an unknown format, rather than guess at its meaning."""
    if isinstance(version, int) and version > newest:
        raise UserError(
            f"{path} has format {version}, and this PCGBandit reads up to format {newest}. "
            "Upgrade the pcgbandit package to open it."
        )
    if version not in range(1, newest + 1):
        raise damaged(path, "it states no known format")


def damaged(path: Path, cause: str) -> UserError:
    return UserError(f"{path} is damaged: {cause}. Move it away to see the rest of the results.")
