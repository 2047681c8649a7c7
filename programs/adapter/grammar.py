"""The crutches of a very small model: opening words, and a llama.cpp grammar that holds a reply to its frame."""

import json
import re
from typing import NamedTuple

from metareason.metrics.answers.sections import label
from metareason.programs.adapter.prompts import Signature, Values, marked
from metareason.runtime.models.profile import ModelProfile
from metareason.signatures.frame import Between, Code, Line, OneOf, Stated, Verbatim, mark

# Code opens with a statement, and one follows each comment. A small model otherwise copies out the prompt in comments.
_CONTENT = r"""
line ::= " " [^ \n] [^\n]*
code ::= statement (gap comment? gap statement)* gap
gap ::= (" "* "\n")?
comment ::= " "* "#" [^`\n]* "\n"
statement ::= [ \t]* [^`# \t\n] [^`\n]* "\n"
"""


class Frame(NamedTuple):
    """The words that open a reply, and a grammar for the rest."""

    opening: str
    grammar: str


def frame_of(signature: Signature, inputs: Values, profile: ModelProfile) -> Frame | None:
    """The frame that fixes the labels and the number of items, or None for a reply that holds free text."""
    parts: list[tuple[str, str]] = []  # For each field, its fixed words and the rule for what follows them.
    for name, field in signature.output_fields.items():
        words, start = ("\n" if parts else "") + f"{label(name)}:", f" {profile.openings.get(name, '')}".rstrip()
        if mark(field, Code):
            parts.append((opening_of(signature, profile), f"code {_literal('```')}"))
        elif choice := mark(field, OneOf):
            parts.append((words, f"({' | '.join(_literal(f' {option}') for option in inputs[choice.options])})"))
        elif bounds := mark(field, Between):
            parts.append((words, _items(inputs[bounds.fewest], inputs[bounds.most], start)))
        elif field.annotation is bool:
            parts.append((words, '(" yes" | " no")'))
        elif mark(field, Line):
            parts.append((words + start, "line"))
        else:
            return None
    # Where it can be, the opening is sent as text: a grammar would have the model spell it in unnatural tokens.
    opening = parts[0][0] if profile.prefill else ""
    parts[0] = (parts[0][0].removeprefix(opening), parts[0][1])
    rules = " ".join(f"{_literal(words)} {rule}" if words else rule for words, rule in parts)
    return Frame(opening, f'root ::= {rules} "\\n"?{_CONTENT}')


def opening_of(signature: Signature, profile: ModelProfile) -> str:
    """How a reply in the right form starts. Left to itself, a small model drops its role and solves the problem."""
    name, field = next(iter(signature.output_fields.items()))
    if mark(field, Code):
        return f"```python\n{_first_words(signature)}"
    # A model so small that it needs a grammar copies out the prompt under a label that no grammar follows.
    unlabelled = profile.grammar or marked(signature.output_fields, Stated) or mark(field, Verbatim)
    return _first_words(signature) or ("" if unlabelled else f"{label(name)}:")


def _first_words(signature: Signature) -> str:
    """The words of an instruction's `Begin with "..."`."""
    asked = re.search(r'Begin with "([^"\n]+)"', signature.instructions)
    return asked[1].rstrip() if asked else ""


def _items(fewest: int, most: int, start: str) -> str:
    items = ""
    for number in range(most, 0, -1):
        items = _literal(f"\n{number}.{start}") + f" line {items}"
        items = items if number <= fewest else f"({items})?"
    return items


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
