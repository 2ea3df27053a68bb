"""A parser for OpenFOAM dictionaries that knows where each entry lies in the text.

It expands and runs nothing. PyFoam and foamlib cannot stand in for it: the first drops comments,
and the second rejects the old `p GAMG { ... };` form and repeated sub-dictionaries.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pcgbandit_server.errors import UserError

MAX_DEPTH = 100
MODES = {"#merge", "#overwrite", "#default", "#warn", "#error"}

# A comment may run to the end of the file. A slash ends a word, but in a macro it parts scopes.
_TOKEN = re.compile(
    r"""(?:[\s\ufeff]+|//[^\n]*|/\*.*?(?:\*/|\Z))*+
    (?: (?P<string>"(?:[^"\\]|\\.)*+")
      | (?P<code>\#\{.*?\#\})
      | (?P<unclosed>"|\#\{)
      | (?P<number>[-+]?\.?\d[\d.eE+-]*)
      | (?P<punctuation>[-+*/=:,;(){}\[\]])
      | (?P<macro>\$[^\s";(){}]*)
      | (?P<directive>\#\w+)
      | (?P<word>[^\s";(){}/]+)
      | \Z)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_WORD_TAIL = re.compile(r'[()]|[^\s";(){}/]+', re.ASCII)
_BRACES = re.compile(r"[{}]")
_CLOSERS = {"(": ")", "{": "}"}
_BARE_DIRECTIVES = {"#else", "#endif", *MODES}
_LINE_DIRECTIVES = {"#if", "#elif"}


class Token(NamedTuple):
    """`kind` is string, code, punctuation, number, macro, directive or word."""

    kind: str
    text: str
    start: int
    end: int

    @property
    def unquoted(self) -> str:
        return self.text[1:-1] if self.kind == "string" else self.text


@dataclass(eq=False)
class Block:
    """The entries of a file or of a pair of braces, whose inside is `text[start:end]`."""

    start: int
    end: int
    entries: list["Entry"] = field(default_factory=list)

    @cached_property
    def _by_name(self) -> dict[str, list["Entry"]]:
        by_name: dict[str, list[Entry]] = {}
        for entry in self.entries:
            by_name.setdefault(entry.name, []).append(entry)
        return by_name

    def find(self, path: Sequence[str]) -> Iterator["Entry"]:
        """Every entry written at `path`, in the order of the text."""
        for entry in self._by_name.get(path[0], ()):
            if len(path) == 1:
                yield entry
            elif entry.block:
                yield from entry.block.find(path[1:])


@dataclass(eq=False)
class Entry:
    """`key values;`, `key { block }`, the old `key value { block };`, a `$macro` or a directive."""

    key: Token
    values: list[Token]
    block: Block | None
    end: int

    @property
    def name(self) -> str:
        return self.key.unquoted

    @property
    def start(self) -> int:
        return self.key.start


def line_of(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _error(name: str, text: str, position: int, problem: str) -> UserError:
    return UserError(f"{name}, line {line_of(text, position)}: {problem}. Mend it and try again.")


def tokenize(text: str, name: str = "dictionary") -> list[Token]:
    """The tokens of `text`, without white space and comments."""
    tokens: list[Token] = []
    position = 0
    while (match := _TOKEN.match(text, position)) and (kind := match.lastgroup):
        start, position = match.span(kind)
        if kind == "unclosed":
            raise _error(name, text, start, f"{match[kind]} is never closed")
        if kind in ("word", "macro") and text.startswith("(", position):
            position = _word_end(text, position)
        elif match[kind] == "$" and text.startswith("{", position):
            position = _braces_end(text, position, name)
        tokens.append(Token(kind, text[start:position], start, position))
    return tokens


def _word_end(text: str, position: int) -> int:
    """A word such as div(phi,U) owns the parentheses that it opens."""
    depth = 0
    while match := _WORD_TAIL.match(text, position):
        depth += (match[0] == "(") - (match[0] == ")")
        if depth < 0:
            break
        position = match.end()
    return position


def _braces_end(text: str, position: int, name: str) -> int:
    depth = 0
    for match in _BRACES.finditer(text, position):
        depth += 1 if match[0] == "{" else -1
        if depth == 0:
            return match.end()
    raise _error(name, text, position, "${ is never closed")


def parse(text: str, name: str = "dictionary") -> Block:
    """The entries of `text`. Errors are UserErrors that give `name` and the line."""
    if "\0" in text or ("//" in text and "\r" in text and "\n" not in text):
        raise UserError(
            f"{name} has NUL bytes, as UTF-16 does, or lines that end in CR alone. "
            "OpenFOAM reads neither: save it as UTF-8 with LF or CRLF."
        )
    parser = _Parser(text, name)
    return parser.block(parser.take() if parser.peek().text == "{" else None, 0)


def parse_value(text: str, name: str) -> list[Token]:
    """The tokens of a file that is included within a value: those before its first bare `;`."""
    return _Parser(text, name).value()


class _Parser:
    def __init__(self, text: str, name: str) -> None:
        self.text, self.name = text, name
        self.tokens = [*tokenize(text, name), Token("end", "", len(text), len(text))]
        self.index = 0

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.index + ahead, len(self.tokens) - 1)]

    def take(self) -> Token:
        self.index += 1
        return self.tokens[self.index - 1]

    def error(self, token: Token, problem: str) -> UserError:
        return _error(self.name, self.text, token.start, problem)

    def block(self, opener: Token | None, depth: int) -> Block:
        if opener and depth > MAX_DEPTH:
            raise self.error(opener, f"dictionaries are nested more than {MAX_DEPTH} deep")
        entries = []
        while (token := self.take()).text != ("}" if opener else ""):
            if opener and token.kind == "end":
                raise self.error(opener, "this { is never closed")
            if token.kind == "punctuation" and token.text not in ("(", ";"):
                raise self.error(token, f"found {token.text} where a keyword should be")
            if token.text != ";":
                entries.append(self.entry(token, depth))
        return Block(opener.end if opener else 0, token.start, entries)

    def entry(self, key: Token, depth: int) -> Entry:
        if key.kind == "directive":
            return Entry(key, self.arguments(key), None, self.peek(-1).end)
        if key.text == "(":
            self.index -= 1
        if key.text == "(" or (key.kind == "number" and self.peek().text == "("):
            return self.ended(key, self.group(), None)
        if self.peek().text == "{":
            block = self.block(self.take(), depth + 1)
            return Entry(key, [], block, block.end + 1)
        if key.kind == "macro":
            return self.ended(key, [], None)
        if old_form := self.old_form(key, depth):
            return old_form
        values = self.value()
        if self.peek().text != ";":
            raise self.error(key, f"the entry {key.text} lacks its ; or a bracket")
        return self.ended(key, values, None)

    def old_form(self, key: Token, depth: int) -> Entry | None:
        """`key word { entries };`. With anything else in or after the braces, it is a value."""
        start = self.index
        if self.peek().kind == "word" and self.peek(1).text == "{":
            values = [self.take()]
            with suppress(UserError):
                block = self.block(self.take(), depth + 1)
                if self.peek().text == ";":
                    return self.ended(key, values, block)
        self.index = start
        return None

    def value(self) -> list[Token]:
        values = []
        while self.peek().text not in (";", "}", ")", ""):
            values += self.group()
        return values

    def ended(self, key: Token, values: list[Token], block: Block | None) -> Entry:
        if self.peek().text == ";":
            self.take()
        return Entry(key, values, block, self.peek(-1).end)

    def arguments(self, directive: Token) -> list[Token]:
        if directive.text in _BARE_DIRECTIVES:
            return []
        if self.peek().text in (";", "}", ")", ""):
            raise self.error(directive, f"{directive.text} lacks its argument")
        values = self.group()
        if directive.text in _LINE_DIRECTIVES:
            while self.peek().text and "\n" not in self.text[values[-1].end : self.peek().start]:
                values += self.group()
        elif directive.text == "#ifeq":
            values += self.group()
        elif directive.text == "#includeFunc":
            # Its arguments are free text, in which a quote or a space ends the word early.
            depth = values[0].text.count("(") - values[0].text.count(")")
            while (depth > 0 or self.peek().text == "(") and self.peek().text:
                values.append(token := self.take())
                if token.kind != "string":
                    depth += token.text.count("(") - token.text.count(")")
        return values

    def group(self) -> list[Token]:
        """One token, or a bracket with all that it holds."""
        first = self.index
        opened: list[Token] = []
        while True:
            token = self.take()
            if token.kind == "end":
                culprit = opened[-1] if opened else self.tokens[first - 1]
                raise self.error(culprit, f"this {culprit.text} is never closed")
            if token.text in _CLOSERS:
                opened.append(token)
            elif opened and token.text == _CLOSERS[opened[-1].text]:
                opened.pop()
            if not opened:
                return self.tokens[first : self.index]
