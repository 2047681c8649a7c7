"""Methodologies, and the Markdown file that holds them."""

import re
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from metareason.runtime.errors import InputError

LARGEST_FILE = 1_000_000
PYTHON = "python"

_HEADING = re.compile(r"#{1,6}\s+(.*?)[\s#]*$")
_KEY = re.compile(r"(?i)\s{0,3}(?:[-*+]\s+)?[*_]*(when|what|tools)[*_]*\s*:(?:[*_]{2})?(.*)")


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
    from bs4 import UnicodeDammit

    if path is None:
        return parse_methodologies(resources.files(__package__).joinpath("methodologies.md").read_text("utf-8"))
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"The methodology file {path} cannot be read: {error.strerror}.") from None
    if len(content) > LARGEST_FILE:
        raise InputError(f"The methodology file {path} is over the limit of {LARGEST_FILE:,} bytes.")
    return parse_methodologies(
        UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or "", str(path)
    )


def parse_methodologies(text: str, source: str = "methodologies") -> list[Methodology]:
    """Read sections of a heading, `When:`, `What:` and perhaps `Tools:`. A title and its prose may come first."""

    def fault(line: int, message: str) -> InputError:
        return InputError(f"{source}, line {line}: {message}")

    sections: list[tuple[int, str, dict[str, list[str]]]] = []
    body: list[str] = []
    fenced = False
    for number, line in enumerate(text.replace("\xa0", " ").splitlines(), 1):
        if not fenced and (heading := _HEADING.match(line)):
            sections.append((number, heading[1].strip("*_ "), {}))
            body = []
        elif not fenced and (key := _KEY.match(line)):
            if not sections:
                raise fault(number, f'"{key[1]}:" comes before any heading such as "## Analysis".')
            if key[1].lower() in sections[-1][2]:
                raise fault(number, f'{sections[-1][1]} has a second "{key[1]}:".')
            body = sections[-1][2][key[1].lower()] = [key[2]]
        else:
            body.append(line.rstrip() if fenced else line.rstrip().removeprefix("\\"))
        fenced ^= line.count("```") % 2 == 1
    # A first heading with no keys is the title, unless it stands at the level of the next.
    if len(sections) > 1 and not sections[0][2] and _level(text, sections[0][0]) < _level(text, sections[1][0]):
        del sections[0]
    found: dict[str, Methodology] = {}
    for number, name, keys in sections:
        value = {key: "\n".join(lines).strip().removesuffix("\n---").strip() for key, lines in keys.items()}
        for key_name in ("when", "what"):
            if not value.get(key_name):
                raise fault(number, f'{name or "this heading"} has no "{key_name.capitalize()}:" text.')
        if not re.fullmatch(r"\w[\w' -]*", name):
            raise fault(number, f"a name is made of letters, digits, spaces and hyphens, and {name!r} is not.")
        if role_name(name) in {*found, "selector", "reasoner"}:
            raise fault(number, f"the name {name} is already taken.")
        tools = tuple(re.findall(r"\w+", value.get("tools", "search" if name == "Retrieval" else "")))
        found[role_name(name)] = Methodology(
            name=name, when=" ".join(value["when"].split()), what=value["what"], tools=tools
        )
    if not found:
        raise fault(1, 'there is no methodology. Each is a heading such as "## Analysis", then "When:" and "What:".')
    return list(found.values())


def _level(text: str, number: int) -> int:
    line = text.splitlines()[number - 1]
    return len(line) - len(line.lstrip("#"))


def write_methodologies(methodologies: Sequence[Methodology]) -> str:
    """The Markdown that `parse_methodologies` reads back."""
    sections = ["# Methodologies\n"]
    for each in methodologies:
        tools = f"Tools: {', '.join(each.tools)}\n" if each.tools else ""
        sections.append(f"## {each.name}\nWhen: {each.when}\nWhat: {_escaped(each.what)}\n{tools}")
    return "\n".join(sections)


def _escaped(what: str) -> str:
    """Optimizers write headings into instructions. A backslash keeps them from opening a new section."""
    first, *rest = what.splitlines()
    lines, fenced = [first], first.count("```") % 2 == 1
    for line in rest:
        special = line.startswith("\\") or _HEADING.match(line) or _KEY.match(line)
        lines.append(f"\\{line}" if special and not fenced else line)
        fenced ^= line.count("```") % 2 == 1
    return "\n".join([*lines, "```"] if fenced else lines)


def role_name(name: str) -> str:
    """What a methodology's reasoner is called."""
    return re.sub(r"\W+", "_", name.lower())
