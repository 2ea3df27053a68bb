"""Where the time of a run went, and what that leaves for any linear solver to gain."""

from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from pcgbandit_server.errors import UserError
from pcgbandit_server.store.files import check_format, damaged

SHARES_FILE = "shares.json"
Seconds = Annotated[float, msgspec.Meta(ge=0)]
_Stored = TypeVar("_Stored")


class FieldShare(msgspec.Struct, frozen=True):
    region: str
    field: str
    switched: bool
    seconds: Seconds


class Shares(msgspec.Struct, frozen=True, rename="camel"):
    seconds: Seconds
    loop_seconds: Seconds
    """From the start of the first solve to the end of the last."""
    fields: list[FieldShare]

    @property
    def solve_seconds(self) -> float:
        return sum(each.seconds for each in self.fields)


class _Versioned(msgspec.Struct):
    format: int


def read_json(path: Path, kind: type[_Stored], newest: int) -> _Stored | None:
    """A stored file with a `format` of at most `newest`. None if there is no such file."""
    try:
        content = path.read_bytes()
        check_format(msgspec.json.decode(content, type=_Versioned).format, path, newest)
        return msgspec.json.decode(content, type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise damaged(path, f"it is not what PCGBandit writes ({error})") from error


def read_shares(run: Path) -> Shares | None:
    return read_json(run / SHARES_FILE, Shares, newest=1)
