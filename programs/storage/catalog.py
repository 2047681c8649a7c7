"""The built-in programs, by the names that the command line and saved files use."""

from metareason.programs import baselines
from metareason.programs.auto import Auto
from metareason.programs.com import CoM
from metareason.programs.core.program import Program
from metareason.programs.mdtoc import MDToC

PROGRAMS: dict[str, type[Program]] = {
    "auto": Auto,
    "mdtoc": MDToC,
    "com": CoM,
    "cot": baselines.CoT,
    "cot-sc": baselines.SelfConsistency,
    "zero-shot": baselines.ZeroShot,
    "few-shot": baselines.FewShot,
    "cot-hints": baselines.CoTHints,
    "partial-solution": baselines.PartialSolution,
    "tot": baselines.TreeOfThoughts,
    "got": baselines.GraphOfThoughts,
    "mcot": baselines.MCoT,
    "workflow": baselines.Workflow,
}
