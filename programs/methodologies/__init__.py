"""Methodologies, and the Markdown file that holds them."""

import re
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from metareason.data.tables import decoded
from metareason.runtime.errors import InputError
from metareason.runtime.files import read_limited

LARGEST_FILE = 1_000_000
PYTHON = "python"

_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")
_KEY = re.compile(r"\s{0,3}(?:[-*+]\s+)?[*_]*(when|what|tools)[*_]*\s*:(?:[*_]{2})?(.*)", re.IGNORECASE)
# A backslash that stands before anything else is LaTeX's, and stays.
_ESCAPE = re.compile(rf"(?i)^\\(?=\\*(?:{_HEADING.pattern}|{_KEY.pattern}))")


class Methodology(BaseModel):
    """A way to take a step: `when` guides the selector and `what` instructs its reasoner.

    It is offered only where all its `tools` are at hand. With any tool, its step is a Python program.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    when: str
    what: str
    tools: tuple[str, ...] = ()


def read_methodologies(path: str | Path | None = None) -> list[Methodology]:
    """The methodologies of a Markdown file, or ours. Raises `InputError`, naming the line, if it is malformed."""
    if path is None:
        return parse_methodologies(resources.files(__package__).joinpath("methodologies.md").read_text("utf-8"))
    content = read_limited(path, "methodology file", LARGEST_FILE)
    return parse_methodologies(decoded(content), str(path))


def parse_methodologies(text: str, source: str = "methodologies") -> list[Methodology]:
    """Read sections of a heading, `When:`, `What:` and perhaps `Tools:`. A title and its prose may come first."""

    def fault(line: int, message: str) -> InputError:
        return InputError(f"{source}, line {line}: {message}")

    found: dict[str, Methodology] = {}
    for section in _sections(text, fault):
        name, line = section.name, section.line
        value = {key: "\n".join(lines).strip().removesuffix("\n---").strip() for key, lines in section.keys.items()}
        for key in ("when", "what"):
            if not value.get(key):
                raise fault(line, f'{name or "this heading"} has no "{key.capitalize()}:" text.')
        if not re.fullmatch(r"\w[\w'’ -]*", name):
            raise fault(line, f"a name is made of letters, digits, spaces and hyphens, and {name!r} is not.")
        if role_name(name) in {*found, "selector", "reasoner"}:
            raise fault(line, f"the name {name} is already taken.")
        listed = value.get("tools", "search" if name == "Retrieval" else "")
        tools = [tool for part in listed.split(",") if (tool := part.strip("`*. \t")).lower() not in ("", "none")]
        if not all(tool.isidentifier() for tool in tools):  # Or it would silently never be offered.
            raise fault(line, f'the "Tools:" of {name} must be names with commas between, not {listed[:60]!r}.')
        found[role_name(name)] = Methodology(
            name=name,
            when=" ".join(value["when"].split()),
            what=value["what"],
            tools=tuple(PYTHON if tool.lower() == PYTHON else tool for tool in tools),
        )
    if not found:
        raise fault(1, 'there is no methodology. Each is a heading such as "## Analysis", then "When:" and "What:".')
    return list(found.values())


class _Section(NamedTuple):
    line: int
    level: int
    name: str
    keys: dict[str, list[str]]


def _sections(text: str, fault: Callable[[int, str], InputError]) -> list[_Section]:
    sections: list[_Section] = []
    body: list[str] = []
    fence = 0  # The line on which the open code block began.
    for number, line in enumerate(text.replace("\xa0", " ").splitlines(), 1):
        if not fence and (heading := _HEADING.match(line)):
            sections.append(_Section(number, len(heading[1]), heading[2].strip("*_#: \t"), {}))
            body = []
        elif not fence and (key := _KEY.match(line)):
            if not sections:
                raise fault(number, f'"{key[1]}:" comes before any heading such as "## Analysis".')
            if key[1].lower() in sections[-1].keys:
                raise fault(number, f'{sections[-1].name} has a second "{key[1]}:".')
            body = sections[-1].keys[key[1].lower()] = [key[2].rstrip()]
        else:
            body.append(line.rstrip() if fence else _ESCAPE.sub("", line.rstrip()))
        if line.count("```") % 2:
            fence = 0 if fence else number
    if fence:
        raise fault(fence, "this code block is never closed.")
    # A first heading with no keys is the title, unless it stands at the level of the next.
    titled = len(sections) > 1 and not sections[0].keys and sections[0].level < sections[1].level
    return sections[1:] if titled else sections


def write_methodologies(methodologies: Sequence[Methodology]) -> str:
    """The Markdown that `parse_methodologies` reads back."""
    sections = ["# Methodologies\n"]
    for each in methodologies:
        tools = f"Tools: {', '.join(each.tools) or 'none'}\n" if each.tools or each.name == "Retrieval" else ""
        sections.append(f"## {each.name}\nWhen: {each.when}\nWhat: {_escaped(each.what)}\n{tools}")
    return "\n".join(sections)


def _escaped(what: str) -> str:
    """Optimizers write headings into instructions. A backslash keeps them from opening a new section."""
    first, *rest = what.splitlines()
    lines, fenced = [first], first.count("```") % 2 == 1
    for line in rest:
        special = _ESCAPE.match(f"\\{line}")
        lines.append(f"\\{line}" if special and not fenced else line)
        fenced ^= line.count("```") % 2 == 1
    return "\n".join([*lines, "```"] if fenced else lines)


def role_name(name: str) -> str:
    """What a methodology's reasoner is called."""
    return re.sub(r"\W+", "_", name.lower())
