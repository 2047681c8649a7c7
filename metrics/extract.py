"""Finding the final answer in a model's text."""

import re


def strip_thinking(text: str) -> str:
    """The text without its `<think>` blocks."""
    return re.sub(r"(?s)<think>.*?(</think>|\Z)", "", text).rpartition("</think>")[2].strip()


def last_boxed(text: str) -> str | None:
    """The contents of the last `\\boxed{}`."""
    _, found, rest = text.rpartition("\\boxed{")
    depth = 1
    for i, char in enumerate(rest if found else ""):
        depth += (char == "{") - (char == "}")
        if not depth:
            return rest[:i].strip() or None
    return None


def stated_answer(text: str) -> str | None:
    """The answer that the text explicitly gives as final."""
    text = strip_thinking(text)
    stated = re.findall(r"(?i)(?:####|answer is:?|answer:)[ \t]*(\S.*)", text)
    return last_boxed(text) or (stated[-1].strip(" .*$") or None if stated else None)


def extract_answer(text: str) -> str | None:
    """The stated answer, or else the last number."""
    numbers = re.findall(r"-?\d+(?:,\d{3})*(?:[./]\d+)?", strip_thinking(text))
    return stated_answer(text) or (numbers[-1] if numbers else None)
