"""Reads a report of docs/protocol.md, and refuses whatever is not exactly one."""

import re
from collections.abc import Callable, Sized
from math import inf
from typing import Any

import msgpack

from ..store.records import FIELDS, OFFSETS, RECORD, Status
from ..tuning.keywords import KEYWORDS
from .limits import MAX_STREAMS

PROTOCOL = 1
MAX_MESSAGE = 4 << 20
MAX_NAME = 200  # bytes
MAX_ARMS = 4096
MAX_TUNED = 64  # values in a keyword's list; pairs of such lists are multiplied out
MAX_SOLVES = 16_384
MAX_VALUES = 150_000  # in all of its lists and maps

Check = Callable[[Any], object]  # false for a wrong value; a map raises Refused, to name the key
_HEX = re.compile("[0-9a-fA-F]{32}")


class Refused(ValueError):
    """A report that breaks the protocol or a limit."""


def _number(low: float = 0, high: float = 1e308, kinds: tuple[type, ...] = (int, float)) -> Check:
    return lambda value: type(value) in kinds and low <= value <= high


def _integer(low: int, high: int) -> Check:
    return _number(low, high, (int,))


def _text(length: int) -> Check:
    return lambda value: type(value) is str and len(value.encode()) <= length


def _of(kind: type) -> Check:
    return lambda value: type(value) is kind


def _word(words: list[str]) -> Check:
    return lambda value: type(value) is str and value in words


def _either(*checks: Check) -> Check:
    return lambda value: any(check(value) for check in checks)


def _optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


def _list(check: Check, length: int) -> Check:
    return lambda value: type(value) is list and len(value) <= length and all(map(check, value))


def _map(required: dict[str, Check], optional: dict[str, Check] | None = None) -> Check:
    checks = required | (optional or {})

    def check(value: Any) -> bool:
        if type(value) is not dict:
            return False
        if not value.keys() >= required.keys():
            raise Refused(f"`{min(required.keys() - value.keys())}` is missing")
        for key, item in value.items():
            if key not in checks:
                raise Refused(f"the key {key[:40]!r} is unknown")
            if not checks[key](item):
                raise Refused(f"`{key}` has a wrong type, size or value")
        return True

    return check


def is_job(value: Any) -> bool:
    """Whether this is 32 hex digits."""
    return type(value) is str and bool(_HEX.fullmatch(value))


_name, _switch, _count = _text(MAX_NAME), _of(bool), _integer(0, 2**63)
_stream_id, _real = _integer(0, MAX_STREAMS - 1), _number(-1e308)


def _control(rule: dict[str, Any]) -> Check:
    """The plugin has applied this rule already, but a shared server cannot count on that."""
    if rule["kind"] == "switch":
        return _switch
    number = _integer if rule["kind"] == "integer" else _number
    one = _word(rule["words"]) if "words" in rule else number(rule["min"], rule["max"])
    if rule["kind"] != "tune":
        return one
    return _either(_switch, _list(_either(one, _switch) if "words" in rule else one, MAX_TUNED))


def _config(value: Any) -> bool:
    setting = _either(_name, _switch, _real)
    return type(value) is dict and len(value) <= 32 and all(map(setting, value.values()))


_CONTROLS = {key: _control(rule) for key, rule in KEYWORDS.items() if rule["kind"] != "special"} | {
    "arms": _either(_word(["default", "paper"]), _list(_name, MAX_ARMS)),
    "preconditioner": _name,
}
_HELLO = _map(
    {"ranks": _integer(1, 2**31), "isa": _name, "methods": _list(_name, 32), "case": is_job},
    {
        "seed": _optional(_integer(-(2**63), 2**64)),
        "group": _optional(_name),
        "state": _optional(_of(bytes)),
        "warmStart": _optional(_of(bytes)),
    },
)
_STREAM = _map(
    {"id": _stream_id, "key": _text(4 * MAX_NAME), "symmetric": _switch}
    | dict.fromkeys(("region", "field", "entry", "own"), _name)
    | {"tolerance": _real, "relTol": _real, "controls": _map({}, _CONTROLS)}
)
_ARM = _map({"id": _integer(0, MAX_ARMS - 1), "name": _name, "config": _config})
_STATISTICS = _map(
    {"stream": _stream_id, "dominance": _real, "contrast": _number(0, inf), "foreign": _switch}
    | dict.fromkeys(("rows", "nonzeros", "minRows", "bandwidth", "anisotropy"), _number(0, 1e18))
)
_SUM = _map(
    {"stream": _stream_id, "arm": _integer(0, MAX_ARMS - 1), "steps": _integer(1, 2**31)}
    | dict.fromkeys(("setup", "seconds"), _number(0, 1e45))
)

_FLOATS = [index for index, (_, code) in enumerate(FIELDS) if code == "f"]
_TOP_BYTES = [OFFSETS["time"] + 7, *(OFFSETS[name] + 3 for name, code in FIELDS if code == "f")]
_MODEST = bytes(range(0x7F))  # top bytes of floats that are surely finite and not negative
_STATUSES = bytes(Status)


def _solves(value: Any) -> bool:
    size = RECORD.size
    if type(value) is not bytes or len(value) % size or len(value) > MAX_SOLVES * size:
        return False
    if value[OFFSETS["status"] :: size].translate(None, _STATUSES):
        return False
    # Nearly every report is cleared by its floats' top bytes, without unpacking a record.
    if not any(value[offset::size].translate(None, _MODEST) for offset in _TOP_BYTES):
        return True
    return all(
        abs(record[0]) < inf and all(0 <= record[index] < inf for index in _FLOATS)
        for record in RECORD.iter_unpack(value)
    )


_REPORT = _map(
    {"protocol": _count, "job": is_job, "sequence": _integer(1, 2**63)},
    {
        "answered": _count,
        "hello": _HELLO,
        "streams": _list(_STREAM, MAX_STREAMS),
        "arms": _list(_ARM, MAX_ARMS),
        "statistics": _list(_STATISTICS, 4 * MAX_STREAMS),
        "earlier": _list(_SUM, MAX_STREAMS),
        "solves": _solves,
        "queued": _list(_count, MAX_STREAMS),
        "left": _count,
        "bye": _switch,
    },
)


def unpack(message: bytes, bounded: bool = True) -> dict[str, Any]:
    """One msgpack map, not yet checked. Only the server's own file may be of any size."""
    if bounded and len(message) > MAX_MESSAGE:
        raise Refused(f"the message is larger than {MAX_MESSAGE >> 20} MiB")
    values = 0

    def counted(container: Sized) -> Sized:
        nonlocal values
        values += 1 + len(container)
        if bounded and values > MAX_VALUES:
            raise ValueError("too many values")
        return container

    try:
        value = msgpack.unpackb(
            message,
            max_array_len=MAX_ARMS,
            max_map_len=MAX_ARMS,
            list_hook=counted,
            object_hook=counted,
        )
    except (ValueError, msgpack.UnpackException) as error:
        raise Refused("the message is not one complete msgpack value within the limits") from error
    if type(value) is not dict:
        raise Refused("the message is not a map")
    return value


def check_report(report: dict[str, Any]) -> None:
    """Raise Refused unless every key and value is as the protocol says."""
    if report.get("protocol") != PROTOCOL:
        raise Refused(
            f"this server speaks protocol {PROTOCOL}: use the same PCGBandit version on both sides"
        )
    _REPORT(report)
