"""The code blocks of the manual, which tests run."""

import re

from support import ROOT


def blocks(page, language):
    """The text of each block in this language on a page of `docs/`. A page that has none fails the test."""
    found = re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text("utf-8"))
    assert found, f"docs/{page}.md has no {language} block"
    return found
