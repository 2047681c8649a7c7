"""Finding the expression that a reply gives for a Game of 24."""

import re

from metareason.metrics.answers.equality import MAX_CHARACTERS
from metareason.metrics.answers.extract import last_line, stated_answer
from metareason.metrics.answers.notation import split, tidy, unwrap
from metareason.metrics.answers.replies import said_in

_EXPRESSION = re.compile(r"[(\d][\d(). ]*+(?:[-+*/x][\d(). ]++){3,}")


def extract_expression(reply: str) -> str | None:
    """The stated expression. "The answer is 24" says nothing, so then it is the last one written."""
    said = stated_answer(reply) or last_line(reply)
    if said and re.search(r"\d", said.replace("24", "")):
        return split(" or ", unwrap(said[:MAX_CHARACTERS]))[-1]
    written = [
        found for line in said_in(reply)[-MAX_CHARACTERS:].splitlines() for found in _EXPRESSION.findall(tidy(line))
    ]
    return written[-1].strip(" .") if written else said
