"""The package's templates, with everything that is put into them escaped."""

import re
from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined

from metareason.evaluate.report.maths import typeset, typeset_answer
from metareason.evaluate.report.tables import percent

COLOURS = ["#2f6fdb", "#e0701b", "#12998a", "#a04fd0", "#d23f77", "#7d8f16", "#1b9bc9", "#9c6644", "#6b7686", "#c49a06"]

# XML forbids these, and no encoding has a lone surrogate.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def source(name: str) -> str:
    """The text of one of the package's files."""
    return (files(__package__) / name).read_text(encoding="utf-8")


def writable(text: str) -> str:
    """The text with a replacement mark for each character that a page cannot hold."""
    return _UNWRITABLE.sub("\ufffd", text)


TEMPLATES = Environment(
    loader=FunctionLoader(source), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
TEMPLATES.filters.update(percent=percent, thousands="{:,}".format, typeset=typeset, typeset_answer=typeset_answer)
