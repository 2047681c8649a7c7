import pytest

import metareason as mr
from metareason.programs.methodologies import Methodology, parse_methodologies, read_methodologies, write_methodologies

FILE = """# Mine

Some words about the file.

## Estimate
When: the café's bill is unknown.
What: Round it.
Then add it up.
Tools: python, rate

## Verdict
When: it is known.
What: Say it.
"""
MEANT = [
    Methodology(
        name="Estimate", when="the café's bill is unknown.", what="Round it.\nThen add it up.", tools=("python", "rate")
    ),
    Methodology(name="Verdict", when="it is known.", what="Say it."),
]
SAVED = {
    "clean": FILE.encode(),
    "bom": FILE.encode("utf-8-sig"),
    "crlf": FILE.replace("\n", "\r\n").encode(),
    "utf-16": FILE.encode("utf-16"),
    "windows-1252": FILE.encode("cp1252"),
    "trailing spaces": FILE.replace("\n", "  \n").encode(),
    "bold bullets": FILE.replace("When:", "- **When:**").replace("What:", "- **What**:").encode(),
    "capitals": FILE.replace("When", "WHEN").replace("python", "Python").encode(),
    "code marks": FILE.replace("python, rate", "`python`, `rate`.").encode(),
    "rules": FILE.replace("\n## Verdict", "\n---\n\n## Verdict ##").encode(),
    "no tools": (FILE + "Tools: None\n").encode(),
    "no title": FILE[FILE.index("## E") :].strip().encode(),
}


def test_ours_are_the_papers_seven():
    assert [each.name for each in read_methodologies()] == [
        *("Analysis", "Retrieval", "Coding", "Validation", "Reflection", "Flexibility", "Conclusion")
    ]


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "mine.md").write_bytes(SAVED[form])
    assert read_methodologies(tmp_path / "mine.md") == MEANT


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "line 1: there is no methodology"),
        ("When: now\n## A", 'line 1: "When:" comes before any heading'),
        (FILE.replace("What: Say it.", ""), 'line 11: Verdict has no "What:"'),
        (FILE.replace("When: it is known.", "When:"), 'line 11: Verdict has no "When:"'),
        (FILE + "What: Again.", 'line 14: Verdict has a second "What:"'),
        (FILE.replace("Verdict", "estimate"), "line 11: the name estimate is already taken"),
        (FILE.replace("Verdict", "Selector"), "line 11: the name Selector is already taken"),
        (FILE.replace("Verdict", "Yes/no"), "line 11: a name is made of"),
        (FILE.replace("Then add it up.", "```python"), "line 8: this code block is never closed"),
        (FILE.replace("python, rate", "python\nUse it well."), 'line 5: the "Tools:" of Estimate'),
    ],
    ids=lambda value: value[:30],
)
def test_a_malformed_file_is_refused_with_its_line(tmp_path, text, said):
    (tmp_path / "mine.md").write_text(text, encoding="utf-8")
    with pytest.raises(mr.InputError, match=f"mine.md, {said}"):
        mr.CoM(methodologies=tmp_path / "mine.md")


def test_a_missing_or_huge_file_is_refused(tmp_path):
    with pytest.raises(mr.InputError, match="cannot be read"):
        read_methodologies(tmp_path / "mine.md")
    (tmp_path / "mine.md").write_text("#" + " " * 1_000_000)
    with pytest.raises(mr.InputError, match="over the limit"):
        read_methodologies(tmp_path / "mine.md")


def test_latex_at_the_start_of_a_line_keeps_its_backslash():
    [read] = parse_methodologies("## End\nWhen: last.\nWhat: End on\n\\boxed{N}")
    assert read.what == "End on\n\\boxed{N}"


@pytest.mark.parametrize(
    "what",
    ["Do it.\n## Steps\nWhen: ever", "Do it.\n\\## Steps\n\\frac{1}{2}", "Like this:\n```python\n# What: a note\n```"],
)
def test_what_an_optimizer_wrote_is_read_back(what):
    written = [Methodology(name="Retrieval", when="now.", what=what), *MEANT]
    assert parse_methodologies(write_methodologies(written)) == written
