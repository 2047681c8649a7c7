"""Closing the formulas, brackets and markup that are left open where a text is cut."""

import re
from collections import defaultdict

_DELIMITER = re.compile(
    r"\\(?:begin|end)\{\w{1,20}\*?\}|</?[a-z]{1,9}>|\\(?:left|right)(?=[()\[\]]|\\[{}])|\\.|\$\$?|```|<<|>>|[`\"“”()\[\]{}]"
    r"|(?<![\d)])(?<![\d)] )\*\*|\*\*(?! ?[\d(])|(?<= )\*\*(?! )|(?<! )\*\*(?= )"  # Bold, and no power.
)
_CLOSERS = str.maketrans("([{<“", ")]}>”")


def closing_delimiters(text: str, cut: int) -> str:
    """The delimiters of the text that open before `cut` and close after it, as they would follow `text[:cut]`."""
    waiting: dict[str, list[int]] = defaultdict(list)  # For each closer, the places of its openers.
    closing = ""
    for found in _DELIMITER.finditer(text):
        mark, start = found[0], found.start()
        if not waiting[mark] or (mark == "$" and not _ends_formula(text, waiting[mark][-1], start)):
            if closer := _closer(mark):
                waiting[closer].append(start)
        elif waiting[mark].pop() < cut <= start:
            gap = "\n" if mark == "```" else " " if text[start - 1].isspace() else ""
            closing += gap + mark
    return closing


def as_formula(quoted: str) -> str:
    """Put LaTeX back in the delimiters that it lost when it was quoted. Plain text needs none."""
    is_latex = re.search(r"\\[a-zA-Z]|[\^_]\{", quoted)
    has_delimiters = re.search(r"(?<!\\)\$|\\[()\[\]]", quoted)
    return rf"\({quoted}\)" if is_latex and not has_delimiters else quoted


def _closer(mark: str) -> str | None:
    """What closes this delimiter, or None if it opens nothing."""
    if mark in ("$", "$$", "**", "`", "```", '"'):
        return mark
    if re.fullmatch("<[a-z]+>", mark):
        return f"</{mark[1:]}"
    if mark.startswith((r"\begin", r"\left")):
        return mark.replace(r"\begin", r"\end").replace(r"\left", r"\right")
    return mark.translate(_CLOSERS) if mark[-1] in "([{<“" else None


def _ends_formula(text: str, opening: int, dollar: int) -> bool:
    """Whether a dollar sign closes an earlier one, and starts neither an amount nor another formula."""
    padded = text[opening + 1].isspace()
    return not re.match(r"[\w\\]", text[dollar + 1 : dollar + 2]) and (padded or not text[dollar - 1].isspace())
