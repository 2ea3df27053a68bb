"""Checks of `enable` and `disable`, with `foamDictionary -expand` to say what each file means."""

import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import disable, enable
from pcgbandit_server.foam.editing.dictionary import matches
from pcgbandit_server.foam.editing.files import CaseFiles
from pcgbandit_server.foam.editing.regions import find_regions
from pcgbandit_server.foam.install.fork import is_org

Tree = dict[str, Any]
Environment = dict[str, str]

CONTROL_DICT = """FoamFile { version 2.0; format ascii; class dictionary; object controlDict; }
application pimpleFoam;
"""
ITERATIVE = {"PCG", "FPCG", "PPCG", "PPCR", "PBiCG", "PBiCGStab", "GAMG", "smoothSolver"}
SELECTIONS: list[list[str]] = [[], ["U"], ["p_rgh"], ["p"]]


def expand(case: Path, file: Path, environment: Environment) -> Tree:
    """A file as OpenFOAM reads it. The plain output is parsed here, apart from the code on test."""
    result = subprocess.run(
        [
            "foamDictionary",
            "-expand",
            *["-precision", "17"] * (not is_org()),
            file.relative_to(case),
        ],
        cwd=case,
        env=environment | {"PWD": str(case)},
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode:
        raise RuntimeError(f"foamDictionary cannot read {file}: {result.stderr[-400:]}")
    found = re.findall(
        r'//[^\n]*|/\*.*?\*/|(#\{.*?#\}|"(?:[^"\\]|\\.)*"|[;{}]|[^\s;{}"]+)', result.stdout, re.S
    )
    return _tree(filter(None, found))


def _tree(tokens: Iterator[str]) -> Tree:
    tree: Tree = {}
    words: list[str] = []
    for token in tokens:
        if token == "}":
            break
        if token == "{":
            old_form = {"solver": " ".join(words[1:])} if words[1:] else {}
            tree[words[0] if words else f"item {len(tree)}"] = old_form | _tree(tokens)
        elif token != ";":
            words.append(token)
            continue
        elif words:
            tree[words[0]] = " ".join(words[1:])
        words = []
    return tree


def entry_for(solvers: Tree, name: str) -> Tree:
    patterns = [key for key in solvers if key[0] == '"' and matches(key[1:-1], name)]
    keys = [key for key in (name, f'"{name}"', *reversed(patterns)) if key in solvers]
    return solvers[keys[0]] if keys else {}


def check_solution(before: Tree, after: Tree, fields: list[str]) -> int:
    """Assert that just the right entries were switched, and nothing else. Returns their number."""
    old, new = before.get("solvers", {}), after.get("solvers", {})
    assert before | {"solvers": None} == after | {"solvers": None}, "changed outside solvers"
    named = [field + end for field in fields for end in ("", "Final")]
    assert old.keys() <= new.keys() <= {*old, *named}, "entries were added or lost"
    if fields:
        keys = " ".join(key for key, entry in old.items() if isinstance(entry, dict))
        words = {word.removesuffix("Final") for word in re.findall(r"[A-Za-z]\w*(?:\.\w+)*", keys)}
        names = {word + end for word in {*words, *fields} for end in ("", "Final")}
        pairs = {name: (entry_for(old, name), entry_for(new, name)) for name in names}
    else:
        pairs = {key: (old[key], new[key]) for key in old}
    switched = 0
    for name, (was, now) in pairs.items():
        solver = was.get("solver", "").strip('"') if isinstance(was, dict) else ""
        able = (
            re.fullmatch(r"(?!diagonal|PCGBandit)[A-Za-z][\w.]*", solver)
            and was.get("type") != "coupled"
        )
        fixed = solver == "smoothSolver" and was.get("nSweeps", "").startswith("-")
        if able and (name in named if fields else solver in ITERATIVE and not fixed):
            ours = {"solver": "PCGBandit", "ownSolver": solver}
            assert was | ours == now, f"{name}: {was} became {now}"
            switched += 1
        else:
            assert was == now, f"{name}: {was} became {now}"
    return switched


def check_control(before: Tree, after: Tree) -> None:
    def libraries(tree: Tree) -> list[str]:
        return re.findall(r"[^\s()]+", tree.get("libs", "").partition("(")[2])

    ours = '"libPCGBandit.so"' if is_org() else "PCGBandit"
    assert libraries(after) == [*libraries(before), ours], f"libs became {after.get('libs')}"
    assert before | {"libs": None} == after | {"libs": None}, "controlDict changed outside libs"


def snapshot(folder: Path) -> dict[str, object]:
    """Every file's bytes and mode, and every link's target."""
    paths = [
        Path(root, name) for root, folders, files in os.walk(folder) for name in folders + files
    ]
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.is_file() and path.read_bytes(), path.stat().st_mode)
        for path in paths
    }


def check_case(case: Path, environment: Environment, selections: list[list[str]]) -> Counter[str]:
    """Enable, check and disable a scratch case once for each selection of fields."""
    regions, drafts = find_regions(CaseFiles(case))
    control, solutions = case / "system/controlDict", [region.file for region in regions]
    before = {file: expand(case, file, environment) for file in [control, *solutions]}
    original = snapshot(case.parent)
    counts: Counter[str] = Counter(f"{file.name} files" for file in solutions)
    counts["files of no region"] += len(drafts)
    for fields in selections:
        try:
            enable(case, fields)
        except UserError as error:
            assert snapshot(case.parent) == original, "refused, but wrote"
            if "Choose with" not in str(error) and "iterative solver" not in str(error):
                raise
            # The refusal is right only if there was nothing to switch.
            for file in solutions:
                check_solution(before[file], before[file], fields)
            counts["cases with nothing to switch"] += not fields
            continue
        if not counts["controlDicts"]:
            check_control(before[control], expand(case, control, environment))
            counts["controlDicts"] += 1
        for file in solutions:
            switched = check_solution(before[file], expand(case, file, environment), fields)
            counts["entries switched by --fields" if fields else "entries switched"] += switched
        enabled = snapshot(case.parent)
        enable(case, fields)
        assert snapshot(case.parent) == enabled, "a second enable changed something"
        disable(case)
        assert snapshot(case.parent) == original, "disable did not restore the bytes"
        counts["round trips"] += 1
    return counts


def stage(sample: Path, case: Path) -> None:
    """Make a scratch case of a sample. Links that would leave it become copies."""
    if sample.is_file():
        shutil.copytree(sample.parent, case / "system", ignore=shutil.ignore_patterns("fvSolution"))
        shutil.copyfile(sample, case / "system/fvSolution")
        (case / "system/controlDict").write_text(CONTROL_DICT)
        return
    bulky = shutil.ignore_patterns("polyMesh", "triSurface", "geometry", "boundaryData")
    shutil.copytree(sample, case, symlinks=True, ignore=bulky)
    if (sample.parent / "system").is_dir():  # A sub-case may include its parent's files.
        shutil.copytree(sample.parent / "system", case.parent / "system")
    for link in case.glob("system/**/*"):
        if link.is_symlink() and not link.resolve().is_relative_to(case):
            link.unlink()
            shutil.copyfile(sample / link.relative_to(case), link)
