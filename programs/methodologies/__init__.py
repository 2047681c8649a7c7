"""Methodologies: their entries, the Markdown file that holds them, and finding and calling an entry's function."""

from metareason.programs.methodologies.calling import Calculated, EntryCall, definitions_for, find_call, run_call
from metareason.programs.methodologies.entry import PYTHON, Methodology, SolvedProblem, TrackRecord, role_name
from metareason.programs.methodologies.markdown import parse_methodologies, read_methodologies, write_methodologies
from metareason.programs.methodologies.retrieval import EntryIndex, Match

__all__ = [
    "PYTHON",
    "Calculated",
    "EntryCall",
    "EntryIndex",
    "Match",
    "Methodology",
    "SolvedProblem",
    "TrackRecord",
    "definitions_for",
    "find_call",
    "parse_methodologies",
    "read_methodologies",
    "role_name",
    "run_call",
    "write_methodologies",
]
