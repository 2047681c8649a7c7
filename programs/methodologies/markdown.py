"""The Markdown file that holds methodologies."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from metareason.data.tables import decoded
from metareason.programs.methodologies.entry import PYTHON, Methodology, SolvedProblem, TrackRecord, role_name
from metareason.programs.methodologies.functions import main_function
from metareason.runtime.errors import InputError
from metareason.runtime.files import read_limited

LARGEST_FILE = 1_000_000

_KEYS = ("when", "what", "tools")
# In an entry with no function, a line that starts with one of these is ordinary text.
_FUNCTION_KEYS = ("units", "example", "call", "record")
_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")
_KEY = re.compile(rf"(?i)\s{{0,3}}(?:[-*+]\s+)?[*_]*({'|'.join(_KEYS + _FUNCTION_KEYS)})[*_]*\s*:(?:[*_]{{2}})?(.*)")
_PYTHON_FENCE = re.compile(r"(?i)\s*`{3,}\s*(?:python3?|py)?\s*$")
_DEF = re.compile(r"(?m)^def (\w*)")
# A backslash that stands before anything else is LaTeX's, and stays.
_ESCAPE = re.compile(r"^\\(?=\\*(?: {0,3}#{1,6}\s|\s*```))")
_RECORD = re.compile(r"(?i)\D*(\d{1,9}) (?:out )?of (\d{1,9})\D*")


class _Fault(Exception):
    """Its arguments are a line's number and what is wrong there."""


class _Piece(NamedTuple):
    """A line of prose, or a whole code block."""

    line: int
    text: str


class _Section(NamedTuple):
    line: int
    level: int
    name: str
    pieces: list[_Piece]


class _Field(NamedTuple):
    line: int
    key: str
    lines: list[str]

    @property
    def text(self) -> str:
        return "\n".join(self.lines).strip().removesuffix("\n---").strip()


def read_methodologies(path: str | Path | None = None) -> list[Methodology]:
    """The methodologies of a Markdown file, or ours. Raises `InputError`, naming the line, if it is malformed."""
    if path is None:
        return parse_methodologies(resources.files(__package__).joinpath("methodologies.md").read_text("utf-8"))
    content = read_limited(path, "methodology file", LARGEST_FILE)
    return parse_methodologies(decoded(content), str(path))


def parse_methodologies(text: str, source: str = "methodologies") -> list[Methodology]:
    """Read sections of a heading, `When:`, `What:` and perhaps `Tools:`. A title and its prose may come first.

    A code block that only defines a function is the entry's function. Such an entry may also have `Units:`, `Record:`
    and any number of `Example:`, each perhaps followed by its `Call:`.
    """
    entries: list[Methodology] = []
    names, functions = {"selector", "reasoner"}, set[str]()
    try:
        for section in _sections(text):
            entry = _entry(section)
            if role_name(entry.name) in names:
                raise _Fault(section.line, f"the name {entry.name} is already taken.")
            if entry.function and entry.definition.name in functions:
                raise _Fault(section.line, f"an earlier entry also has a function named {entry.definition.name}.")
            names.add(role_name(entry.name))
            if entry.function:
                functions.add(entry.definition.name)
            entries.append(entry)
        if not entries:
            raise _Fault(
                1, 'there is no methodology. Each is a heading such as "## Analysis", then "When:" and "What:".'
            )
    except _Fault as fault:
        raise InputError("{}, line {}: {}".format(source, *fault.args)) from None
    return entries


def _pieces(text: str) -> Iterator[_Piece]:
    block: list[str] = []
    start, fenced = 0, False
    for number, line in enumerate(text.replace("\xa0", " ").splitlines(), 1):
        start = start if fenced else number
        block.append(line.rstrip())
        fenced ^= line.count("```") % 2 == 1
        if not fenced:
            yield _Piece(start, "\n".join(block))
            block = []
    if fenced:
        raise _Fault(start, "this code block is never closed.")


def _sections(text: str) -> list[_Section]:
    sections: list[_Section] = []
    for piece in _pieces(text):
        if heading := _HEADING.match(piece.text):
            sections.append(_Section(piece.line, len(heading[1]), heading[2].strip("*_#: \t"), []))
        elif sections:
            sections[-1].pieces.append(piece)
        elif key := _key(piece.text, _KEYS):
            raise _Fault(piece.line, f'"{key[1]}:" comes before any heading such as "## Analysis".')
    # A first heading with no keys is the title, unless it stands at the level of the next.
    titled = len(sections) > 1 and not _fields(sections[0], _KEYS) and sections[0].level < sections[1].level
    return sections[1:] if titled else sections


def _key(text: str, keys: Sequence[str]) -> re.Match[str] | None:
    found = _KEY.match(text)
    return found if found and found[1].lower() in keys else None


def _fields(section: _Section, keys: Sequence[str]) -> list[_Field]:
    """Each of these keys that the section has, with the text that follows it."""
    fields: list[_Field] = []
    seen: set[str] = set()
    for line, text in section.pieces:
        if key := _key(text, keys):
            if key[1].lower() in seen - {"example", "call"}:
                raise _Fault(line, f'{section.name} has a second "{key[1]}:".')
            seen.add(key[1].lower())
            fields.append(_Field(line, key[1].lower(), [text[key.start(2) :]]))
        elif fields:
            is_escaped = text.startswith("\\") and _needs_escape(text, keys)
            fields[-1].lines.append(text[1:] if is_escaped else text)
    return fields


def _needs_escape(line: str, keys: Sequence[str]) -> bool:
    """Whether a line, after any backslashes, would be read as a heading, a key or the start of a function."""
    return bool(_ESCAPE.match(f"\\{line}") or _key(line.lstrip("\\"), keys))


def _entry(section: _Section) -> Methodology:
    name, line = section.name, section.line
    values = {field.key: field.text for field in _fields(section, _KEYS)}
    blocks = [piece for piece in section.pieces if _is_function(piece, name, has_tools="tools" in values)]
    if len(blocks) > 1:
        raise _Fault(blocks[1].line, f"{name} has a second function. Put its helpers in the same code block.")
    parts: dict[str, Any] = {}
    if blocks:
        prose = section._replace(pieces=[piece for piece in section.pieces if piece not in blocks])
        fields = _fields(prose, _KEYS + _FUNCTION_KEYS)
        values = {field.key: field.text for field in fields}
        parts = {"function": _code(blocks[0]), **_function_parts(fields)}
    for key in ("when", "what"):
        if not values.get(key):
            raise _Fault(line, f'{name or "this heading"} has no "{key.capitalize()}:" text.')
    if not re.fullmatch(r"\w[\w'’ -]*", name) and not (blocks and re.search(r"\w", name)):
        raise _Fault(line, f"a name is made of letters, digits, spaces and hyphens, and {name!r} is not.")
    listed = values.get("tools", "search" if name == "Retrieval" else "")
    tools = [tool for part in listed.split(",") if (tool := part.strip("`*. \t")).lower() not in ("", "none")]
    if not all(tool.isidentifier() for tool in tools):  # Or it would silently never be offered.
        raise _Fault(line, f'the "Tools:" of {name} must be names with commas between, not {listed[:60]!r}.')
    return Methodology(
        name=name,
        when=_one_line(values["when"]),
        what=values["what"],
        tools=tuple(PYTHON if tool.lower() == PYTHON else tool for tool in tools),
        **parts,
    )


def _code(block: _Piece) -> str:
    return textwrap.dedent("\n".join(block.text.split("\n")[1:-1])).rstrip()


def _is_function(piece: _Piece, name: str, has_tools: bool) -> bool:
    """Whether a piece is the entry's function, and not prose or a program that is shown as a pattern."""
    defined = _DEF.findall(_code(piece)) if _PYTHON_FENCE.match(piece.text.partition("\n")[0]) else []
    # An entry with tools has the model write a program, so its block is a pattern unless it bears the entry's name.
    if not defined or (has_tools and role_name(name) not in defined):
        return False
    try:
        return main_function(_code(piece)) is not None
    except SyntaxError as error:
        raise _Fault(piece.line + (error.lineno or 1), f"the function of {name} does not parse: {error.msg}.") from None


def _function_parts(fields: Sequence[_Field]) -> dict[str, Any]:
    """The units, examples and record of an entry with a function."""
    examples: list[SolvedProblem] = []
    parts: dict[str, Any] = {}
    for field in fields:
        text = _one_line(field.text)
        if field.key == "units":
            parts["units"] = text
        elif field.key == "example":
            examples.append(SolvedProblem(problem=field.text))
        elif field.key == "call":
            if not examples or examples[-1].call:
                raise _Fault(field.line, 'each "Call:" must follow an "Example:" of its own.')
            examples[-1] = SolvedProblem(problem=examples[-1].problem, call=text.strip("`"))
        elif field.key == "record":
            counts = _RECORD.fullmatch(text)
            held, tried = map(int, counts.groups()) if counts else (0, 0)
            if not tried or held > tried:
                raise _Fault(field.line, f'a "Record:" reads like "held on 9 of 10 problems", not {text[:60]!r}.')
            parts["record"] = TrackRecord(held=held, tried=tried)
    return parts | {"examples": examples}


def _one_line(text: str) -> str:
    return " ".join(text.split())


def write_methodologies(methodologies: Sequence[Methodology]) -> str:
    """The Markdown that `parse_methodologies` reads back."""
    return "\n".join(["# Methodologies\n", *map(_written, methodologies)])


def _written(entry: Methodology) -> str:
    keys = _KEYS + _FUNCTION_KEYS if entry.function else _KEYS
    lines = [f"## {entry.name}", f"When: {entry.when}", f"What: {_escaped(entry.what, keys)}"]
    if entry.tools or entry.name == "Retrieval":
        lines.append(f"Tools: {', '.join(entry.tools) or 'none'}")
    if entry.units:
        lines.append(f"Units: {entry.units}")
    if entry.function:
        lines.append(f"```python\n{entry.function}\n```")
    if entry.record:
        lines.append(f"Record: {entry.record}.")
    for example in entry.examples:
        lines.append(f"\nExample: {_escaped(example.problem, keys)}")
        if example.call:
            lines.append(f"Call: `{example.call}`")
    return "\n".join(lines) + "\n"


def _escaped(text: str, keys: Sequence[str]) -> str:
    """Optimizers write headings and code into instructions. A backslash keeps them part of the text."""
    first, *rest = text.splitlines() or [""]
    lines, fenced = [first], first.count("```") % 2 == 1
    for line in rest:
        is_harmless_fence = line.lstrip().startswith("```") and "def " not in text
        lines.append(f"\\{line}" if not fenced and not is_harmless_fence and _needs_escape(line, keys) else line)
        fenced ^= line.count("```") % 2 == 1
    return "\n".join([*lines, "```"] if fenced else lines)
