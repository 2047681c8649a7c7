"""Answers that are a few words, found in a reply and scored as HotpotQA scores them."""

import re
import string
from collections import Counter

from metareason.metrics.answers.equality import MAX_CHARACTERS, as_text
from metareason.metrics.answers.extract import last_line, stated_answer
from metareason.metrics.answers.notation import unwrap
from metareason.metrics.answers.refusals import is_refusal

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_VERDICTS = (["yes"], ["no"], ["noanswer"])


def normal_words(text: str | None) -> list[str]:
    """HotpotQA's normal form: lower case, without ASCII punctuation or articles."""
    return re.sub(r"\b(?:a|an|the)\b", " ", as_text(text).lower().translate(_PUNCTUATION)).split()


def extract_text(reply: str) -> str | None:
    """The words that a reply gives as its answer, without LaTeX or Markdown."""
    stated = stated_answer(reply)
    said = unwrap((stated or last_line(reply) or "")[:MAX_CHARACTERS])
    said = re.sub(r"\\[,;]|(?<=\w)~", " ", said.replace("{,}", ","))
    said = " ".join(re.sub(r"\\(?=[ &%$#_])|\*\*|(?i:^\s*(?:final )?answer: )", "", said).split()).strip('"“” ')
    if not stated and is_refusal(said):  # A stated "Unknown" may be a title.
        return None
    verdict = re.match(r"(?i)(yes|no)(?:[,;!]| -) (?-i:[a-z]|\w+ .* [a-z])", said)  # Not "No. 9" or "Yes, Minister".
    return verdict[1] if verdict else said or None


def overlap_scores(gold: str, answer: str | None) -> dict[str, float]:
    """F1, precision and recall over words."""
    expected, given = normal_words(gold), normal_words(answer)
    no_part_marks = expected != given and (expected in _VERDICTS or given in _VERDICTS)
    shared = 0 if no_part_marks else (Counter(expected) & Counter(given)).total()
    return {
        "f1": 2 * shared / len(expected + given) if shared else 0.0,
        "precision": shared / len(given) if shared else 0.0,
        "recall": shared / len(expected) if shared else 0.0,
    }
