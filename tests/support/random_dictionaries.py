"""Seeded OpenFOAM dictionaries, whole and damaged, and the checks of our reader against them."""

import gzip
import random
import re
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import disable, enable, read_dictionary
from pcgbandit_server.foam.editing.dictionary import Dictionary, Value
from tests.support.dictionaries import CONTROL_DICT, Environment, Tree, expand, snapshot

# Values and dictionaries have names of their own, so that a macro finds the kind that it needs.
VALUES = ("solver", "tolerance", "smoother", "div(phi,U)", "n:x")
NAMES = ("p", "pFinal", "U", "k", "p_rgh", "T.air")
PATTERNS = ('"p.*"', '"(U|k)"', '"U"', '"(?i)K"', '"[[:upper:]].*"', '"T\\..*"', '"(?!)[^k]*"')
WORDS = ("PCG", "GAMG", "DIC", "grad(U)", "a.b", "3D", "x[1]", "a/b", "*", "0", "-2", "1e-07", ".5")
STRINGS = ('"a b"', '"; } // no"', '"say \\"so\\""', '"$solver"', "#{ a; } #}")
GAPS = (" ", " ", " ", "\n", "\r\n\t", " /* } ; */ ", " // solver PCG; {\n  ", " /***/")
MODES = ("#merge", "#overwrite", "#default")
SCRAPS = (*'{}();"$#/.: \n', "/*", "*/", "//", "#{", "${", "#include", "#remove", "#if", "é")


class Generator:
    """Writes a case whose fvSolution uses each form of the syntax that needs no code to be run."""

    def __init__(self, case: Path, seed: int) -> None:
        self.case, self.rng, self.count = case, random.Random(seed), 0

    def write(self) -> Path:
        (self.case / "system/parts").mkdir(parents=True)
        (self.case / "system/controlDict").write_text(CONTROL_DICT)
        defaults = "".join(f"{name} {self.rng.choice(WORDS[:3])};\n" for name in VALUES)
        solvers = self.join("p { solver GAMG; }", self.entries(1, ""))
        text = f"{defaults}{self.entries(0, '')}solvers {{{solvers}}}\n"
        self.save("fvSolution", text + self.entries(0, ""))
        return self.case / "system/fvSolution"

    def save(self, name: str, text: str) -> None:
        content = (text + self.rng.choice(["\n", "\n", "\n// end", "\n/* open { "])).encode()
        if self.rng.random() < 0.2:
            name, content = f"{name}.gz", gzip.compress(content)
        (self.case / "system" / name).write_bytes(content)

    def join(self, *parts: str) -> str:
        return "".join(self.rng.choice(GAPS) + part for part in parts) + self.rng.choice(GAPS)

    def include(self, text: str, folder: str) -> str:
        self.count += 1
        self.save(name := f"parts/{self.count}", text)
        starts = ["./system/", "<system>/", "<case>/system/", "$FOAM_CASE/system/", folder]
        directive = self.rng.choice(["#include", "#sinclude", "#includeIfPresent"])
        return f'{directive} "{self.rng.choice(starts)}{name}"'

    def entries(self, depth: int, folder: str) -> str:
        count = self.rng.randint(0, (3, 6, 4, 2, 1)[min(depth, 4)])
        return self.join(*(self.entry(depth, folder) for _ in range(count)))

    def entry(self, depth: int, folder: str) -> str:
        pick, draw = self.rng.choice, self.rng.random()
        mode = pick(MODES) + " " if self.rng.random() < 0.1 else ""
        if draw < (0.5 if depth < 2 else 0.1):
            key = pick(NAMES + NAMES + PATTERNS + ('"k/U"',))
            body = pick(["", f"solver {pick(WORDS[:3])};"]) + self.entries(depth + 1, folder)
            return f"{mode}{self.join(key)}{{{body}}}{pick(['', '', ';'])}"
        if draw < 0.65:
            return f"{mode}{self.join(pick(VALUES), self.value(depth, folder))};"
        if draw < 0.83:
            return mode + self.macro(depth) + pick([";", ";", ""])
        if draw < 0.92:
            text = self.entries(depth + 1, "../") if depth < 4 else ""
            forms = [text, text, f"{{{text}}}", f"FoamFile {{ version 2.0; }}{text}"]
            return self.include(pick(forms), folder)
        removed = pick([*NAMES, '"p.*"', "(U k)", '"k/U"', *(VALUES[:3] if depth > 1 else ())])
        return pick(
            [
                f"#remove {removed}",
                f"#remove {removed}",
                f"#inputMode {pick(['merge', 'overwrite', 'protect', 'default'])}",
                '#sinclude "absent"',
                f"old {pick(WORDS[:2])} {{ tolerance 1; }};",
                f'"U/tolerance" {self.value(depth, folder)};',
            ]
        )

    def macro(self, depth: int) -> str:
        name = self.rng.choice(NAMES)
        scopes = ["", "", "", "/", ":", ".", "k/", "k.", "/solvers/", ":solvers."]
        name = self.rng.choice(scopes + ["../", ".."] * (depth > 1)) + name
        return self.rng.choice([f"${name}", f"${name}", f"${{{name}}}"])

    def value(self, depth: int, folder: str) -> str:
        pick, draw = self.rng.choice, self.rng.random()
        if draw < 0.5 or depth > 4:
            return pick(WORDS[:3] * 4 + WORDS + STRINGS)
        if draw < 0.75:
            return pick(["$%s", "${%s}", "$/%s", "$:%s"]) % pick(VALUES[:4])
        if draw < 0.85:
            return self.include(self.value(depth + 2, "../") + pick(["", " ; ignored"]), folder)
        items = [self.value(depth + 1, folder) for _ in range(self.rng.randint(0, 3))]
        return f"({self.join(*items)})"


def agrees_with_openfoam(file: Path, environment: Environment) -> bool:
    """Assert that we read `file` as foamDictionary does. False if it is no valid dictionary."""
    try:
        theirs = expand(file.parents[1], file, environment)
    except RuntimeError:
        return False
    dictionary = read_dictionary(file)
    if "takes a brace" in dictionary.unknown:  # OpenFOAM misparses it, and we refuse to follow.
        return False
    ours = _as_printed(dictionary)
    assert _comparable(ours) == _comparable(theirs), f"{file} is misread"
    return True


def _as_printed(dictionary: Dictionary) -> Tree:
    assert not dictionary.unknown
    tree: Tree = {}
    for key, node in dictionary.entries.items():
        assert not node.unknown
        printed = f'"{key}"' if key in dictionary.patterns else key
        tree[printed] = node.text if isinstance(node, Value) else _as_printed(node)
    return tree


def _comparable(tree: Tree | str) -> object:
    """Entries in their order, which ranks the patterns, and numbers by value."""
    if isinstance(tree, dict):
        return [(key, _comparable(value)) for key, value in tree.items()]
    return [float(w) if re.fullmatch(r"-?\.?\d[\d.e+-]*", w) else w for w in tree.split()]


def damage(text: str, rng: random.Random) -> str:
    """Cut out, repeat or insert a few pieces."""
    for _ in range(rng.randint(1, 4)):
        cut, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        scrap = rng.choice([*SCRAPS, "", text[other : other + rng.randrange(40)]])
        text = text[:cut] + scrap + text[cut + rng.randrange(4) :]
    return text


def survives_editing(case: Path, fields: list[str] | None = None) -> bool:
    """Assert that `enable` and `disable` leave every byte. False if `enable` refused."""
    original = snapshot(case)
    try:
        enable(case, fields)
    except UserError:
        assert snapshot(case) == original, "refused, but wrote"
        return False
    disable(case)
    assert snapshot(case) == original, "disable did not restore the bytes"
    return True
