"""What `disable` needs to know. It lives in system/, which cleaning spares and cloning copies."""

import base64
import json
from dataclasses import dataclass, field

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.editor import Change, Comment
from pcgbandit_server.foam.editing.files import CaseFiles

RECORD = "system/PCGBandit.undo.json"
FORMAT = 2


@dataclass
class Record:
    """`changes` and `comments` are edits of text. `former` holds the values that they displaced, by
    file, solver entry and key. `by_hand` lists entries that named PCGBandit before its library
    was listed."""

    changes: list[Change] = field(default_factory=list)
    former: dict[str, dict[str, dict[str, str | None]]] = field(default_factory=dict)
    by_hand: dict[str, list[str]] = field(default_factory=dict)
    comments: list[Comment] = field(default_factory=list)

    def write(self, files: CaseFiles) -> None:
        content = {
            "format": FORMAT,
            **vars(self),
            "changes": [change._asdict() for change in self.changes],
            "comments": [comment._asdict() for comment in self.comments],
            "archives": {file: base64.b64encode(b).decode() for file, b in files.archives.items()},
        }
        files.write(files.case / RECORD, json.dumps(content, indent=1) + "\n")


def read_record(files: CaseFiles) -> Record | None:
    """The record, if there is one. `files` takes the gzipped originals that it holds."""
    path = files.case / RECORD
    if not path.exists():
        return None
    try:
        content = json.loads(files.read(path).text)
        if content["format"] not in range(1, FORMAT + 1):
            raise UserError(
                f"{path} has format {content['format']}, and this version reads up to {FORMAT}. "
                "Use the pcgbandit that wrote it."
            )
        for file, archive in content.get("archives", {}).items():
            files.archives[file] = base64.b64decode(archive)
        return Record(
            [
                Change(
                    _text(item["file"]),
                    _keys(item["path"]),
                    _optional(item["old"]),
                    _text(item["new"]),
                )
                for item in content["changes"]
            ],
            {
                file: {
                    name: {key: _optional(text) for key, text in settings.items()}
                    for name, settings in entries.items()
                }
                for file, entries in content["former"].items()
            },
            {file: list(map(_text, names)) for file, names in content["by_hand"].items()},
            [
                Comment(_text(item["file"]), _keys(item["path"]), _text(item["text"]))
                for item in content.get("comments", ())
            ],
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(
            f"{path} is damaged ({error}). Restore it from a backup, or delete it and set each "
            "solver back by hand."
        ) from error


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not text")
    return value


def _optional(value: object) -> str | None:
    return None if value is None else _text(value)


def _keys(path: list[object]) -> tuple[str, ...]:
    return (_text(path[0]), *map(_text, path[1:]))
