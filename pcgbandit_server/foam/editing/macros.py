"""What a `$name` refers to, by OpenFOAM's rules of scope."""

import os
import re
from pathlib import Path

from pcgbandit_server.foam.editing.dictionary import Dictionary, Value
from pcgbandit_server.foam.editing.syntax import MAX_DEPTH
from pcgbandit_server.foam.install.fork import is_org

VARIABLE = re.compile(r"\$\{([^${}]*)\}|\$(\w[\w.:]*\w|\w)")
MAX_EXPANSION = 4096  # characters in a key or a file's name: Linux takes no longer path


def search(name: str, scope: Dictionary, patterns: bool) -> Value | Dictionary | None:
    """Only a name with no `/`, `.` or leading `:` is also sought in the enclosing dictionaries."""
    lineage = [scope]
    while parent := lineage[-1].parent:
        lineage.append(parent)
    if is_org():
        return _slashed(name, lineage, patterns)
    if "/" in name:
        return (lineage[-1] if name[0] == "/" else scope).get(name, patterns)
    if name[:1] in (":", "^"):
        return _dotted(name[1:], lineage[-1], patterns)
    if "." in name:
        return _dotted(name, scope, patterns)
    return next(filter(None, (outer.get(name, patterns) for outer in lineage if name)), None)


def _slashed(name: str, lineage: list[Dictionary], patterns: bool) -> Value | Dictionary | None:
    """In openfoam.org a dot parts nothing, `!` is the top, and a path may start further out."""
    first = name.partition("/")[0]
    if name[:1] == "!":
        return lineage[-1].get(name[1:], patterns)
    if first in (".", ".."):
        return lineage[0].get(name, patterns)
    found = (outer for outer in lineage if first and outer.get(first, patterns))
    return next((outer.get(name, patterns) for outer in found), None)


def _dotted(name: str, scope: Dictionary, patterns: bool) -> Value | Dictionary | None:
    """A dot after the name of a dictionary enters it, and each further dot goes up one level."""
    while True:
        bare = name.lstrip(".")
        for _ in range(len(name) - len(bare) - 1):
            scope = scope.parent or Dictionary()
        dots = [dot.start() for dot in re.finditer(r"\.", bare)]
        for dot in dots:
            node = scope.get(bare[:dot], patterns)
            if isinstance(node, Dictionary):
                scope, name = node, bare[dot:]
                break
            if node and dot == dots[0]:
                return node
        else:
            return scope.get(bare, patterns) if bare else None


def expand(text: str, scope: Dictionary, case: Path) -> str | None:
    """`text` with its variables filled in, or None if one of them is unknown."""
    environment = {"FOAM_CASE": str(case), "FOAM_CASENAME": case.name}
    for _ in range(MAX_DEPTH):
        if len(text) > MAX_EXPANSION:
            break
        if not (match := VARIABLE.search(text)):
            return text
        name = match[1] or match[2] or ""
        found = search(name, scope, False)
        if isinstance(found, Value):
            value = None if found.unknown else found.text.strip('"')
        else:
            value = environment.get(name, os.environ.get(name))
        if value is None:
            break
        text = text[: match.start()] + value + text[match.end() :]
    return None
