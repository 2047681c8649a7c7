"""Holding a reply to its frame on llama.cpp."""

import json
import re
from dataclasses import dataclass

from metareason.programs.adapter.prompts import Signature, Values, label
from metareason.signatures.frame import Between, Code, Line, OneOf, Unless, mark

# Code opens with a statement, and one follows each comment. A small model otherwise copies out the prompt in comments.
_CONTENT = r"""
line ::= " " [^ \n] [^\n]*
sentence ::= " " [^ \n.] ([^\n.] | "." [^ \n])* "."
code ::= statement (gap comment? gap statement)* gap
gap ::= (" "* "\n")?
comment ::= " "* "#" [^`\n]* "\n"
statement ::= [ \t]* [^`# \t\n] [^`\n]* "\n"
"""


@dataclass(frozen=True)
class Frame:
    """The words that open a reply, and a grammar for the rest.

    The opening is sent as text, since a grammar would have the model spell it out in unnatural tokens.
    """

    opening: str
    grammar: str


def frame_of(signature: Signature, inputs: Values) -> Frame | None:
    """The frame that fixes the labels and the number of items, or None for a reply of free text.

    It leaves the content nearly free: a model whose every line is dictated runs on without end.
    """
    parts: list[tuple[str, str]] = []  # For each field, its fixed words and the rule for what follows them.
    for name, field in signature.output_fields.items():
        words = ("\n" if parts else "") + f"{label(name)}:"
        if mark(field, Code):
            parts.append((f"```python\n{first_words(signature)}", f"code {_literal('```')}"))
        elif choice := mark(field, OneOf):
            parts.append((words, f"({' | '.join(_literal(f' {option}') for option in inputs[choice.options])})"))
        elif bounds := mark(field, Between):
            parts.append((words, _items(inputs[bounds.fewest], inputs[bounds.most], bounds.start)))
        elif field.annotation is bool:
            parts.append((words, '(" yes" | " no")'))
        elif mark(field, Unless):
            parts[-1] = (parts[-1][0], f'(" yes" | " no" {_literal(words)} line)')
        elif line := mark(field, Line):
            parts.append((f"{words} {line.start}".rstrip(), "line"))
        else:
            return None
    (opening, first), *others = parts
    rules = " ".join([first, *(f"{_literal(words)} {rule}" for words, rule in others)])
    return Frame(opening, f'root ::= {rules} "\\n"?{_CONTENT}')


def first_words(signature: Signature) -> str:
    """The words of an instruction's `Begin with "..."`. Left to itself, a small model copies out the prompt."""
    asked = re.search(r'Begin with "([^"\n]+)"', signature.instructions)
    return asked[1].rstrip() if asked else ""


def _items(fewest: int, most: int, start: str) -> str:
    item = f"{_literal(f' {start}')} sentence" if start else "line"
    items = ""
    for number in range(most, 0, -1):
        items = _literal(f"\n{number}.") + f" {item} {items}"
        items = items if number <= fewest else f"({items})?"
    return items


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
