"""The two papers' tables, as cells: a program with its settings, on a benchmark."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from metareason.programs.core.settings import Common
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.errors import InputError


@dataclass(frozen=True)
class Cell:
    """One figure of a table. `row` is the program's name, with what was taken from it if it is an ablation.

    With `one_model`, every role has the main model, whatever models the user gave to roles.
    """

    data: str
    row: str
    program: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    one_model: bool = False


@dataclass(frozen=True)
class PaperTable:
    """Cells in the order that they run, the cheap ones of a benchmark first.

    Attributes:
        method: The paper's own program.
        sampling: The model's settings, where the paper gives them.
    """

    title: str
    method: str
    cells: Sequence[Cell]
    sampling: Mapping[str, float] = field(default_factory=dict)

    def select(self, data: Sequence[str] = (), rows: Sequence[str] = ()) -> list[Cell]:
        """The cells on these benchmarks and in these rows. Naming none selects all."""
        for kind, names, known in (
            ("benchmark", data, dict.fromkeys(cell.data for cell in self.cells)),
            ("row", rows, dict.fromkeys(cell.row for cell in self.cells)),
        ):
            if unknown := [name for name in names if name not in known]:
                raise InputError(f"This table has no {kind} {unknown[0]!r}. It has {', '.join(known)}.")
        cells = [cell for cell in self.cells if (not data or cell.data in data) and (not rows or cell.row in rows)]
        if not cells:
            raise InputError(f"The paper does not run {', '.join(rows)} on {', '.join(data)}.")
        return cells


def with_settings(cells: Sequence[Cell], settings: Mapping[str, Any]) -> list[Cell]:
    """The cells, with each setting given to those whose program has it. Raises `InputError` if none has."""
    changed, unused = [], set(settings)
    for cell in cells:
        known = {*inspect.signature(PROGRAMS[cell.program].__init__).parameters, *Common.__annotations__}
        given = {name: value for name, value in settings.items() if name in known}
        changed.append(replace(cell, settings={**cell.settings, **given}))
        unused -= known
    if unused:
        raise InputError(f"None of the selected rows has a setting {min(unused)!r}.")
    return changed


def _plain(data: str, *programs: str) -> list[Cell]:
    return [Cell(data, program, program) for program in programs]


def _mdtoc(data: str) -> list[Cell]:
    helped = ["cot-hints", "partial-solution"] if data == "champ" else []
    # The paper gives no settings for ToT. It gets as many levels as MDToC has iterations, or a puzzle has moves.
    tree = {"proposals": 8, "depth": 3, "ratings": 3} if data == "game24" else {"depth": 10}
    return [
        *_plain(data, "zero-shot", "cot", "few-shot", *helped, "got"),
        Cell(data, "tot", "tot", tree),
        Cell(data, "mdtoc", "mdtoc", {"preset": "game24" if data == "game24" else "math", "faithful": True}),
    ]


def _mdtoc_models(data: str) -> list[Cell]:
    mdtoc = _mdtoc(data)[-1]
    return [replace(mdtoc, row="mdtoc-one-model", one_model=True), mdtoc]


def _mdtoc_sizes(data: str) -> list[Cell]:
    names, paper = ("c_min", "c_max", "sc_min", "sc_max", "c_s", "t"), _mdtoc(data)[-1].settings
    return [
        Cell(data, "-".join(map(str, size)), "mdtoc", {**paper, **dict(zip(names, size, strict=True))})
        for size in [(1, 1, 1, 1, 15, 5), (2, 4, 1, 2, 2, 10), (3, 5, 1, 2, 2, 10), (3, 5, 2, 4, 3, 15)]
    ]


def _mdtoc_searches(data: str) -> list[Cell]:
    return [*(cell for cell in _mdtoc(data) if cell.row in ("got", "tot")), _mdtoc_models(data)[0]]


def _com(data: str) -> list[Cell]:
    voting = ["cot-sc"] if data in ("aime", "gsm8k", "math500") else []
    return [*_plain(data, "cot", "mcot", "workflow", *voting), Cell(data, "com", "com", {"faithful": True})]


def _ablations(data: str) -> list[Cell]:
    retrieval = ["Retrieval"] if data == "hotpotqa" else []
    changes: dict[str, dict[str, Any]] = {"com": {}, "no-interpreter": {"interpreter": False}}
    for name in ("Analysis", "Coding", *retrieval, "Validation", "Reflection", "Conclusion"):
        changes[f"no-{name.lower()}"] = {"without": [name]}
    return [Cell(data, row, "com", {"faithful": True, **change}) for row, change in changes.items()]


_MDTOC_DATA = ("champ", "math500", "game24")
_COM_SAMPLING = {"temperature": 0.2, "top_p": 0.95, "top_k": 40, "max_tokens": 1024}

TABLES = {
    "mdtoc": PaperTable("MDToC, Tables 2 to 4", "mdtoc", [cell for data in _MDTOC_DATA for cell in _mdtoc(data)]),
    "mdtoc-models": PaperTable(
        "MDToC, Table 5", "mdtoc", [cell for data in _MDTOC_DATA for cell in _mdtoc_models(data)]
    ),
    "mdtoc-sizes": PaperTable("MDToC, Table 6", "mdtoc", [*_mdtoc_sizes("math500"), *_mdtoc_sizes("game24")]),
    "mdtoc-searches": PaperTable(
        "MDToC, Table 8", "mdtoc", [cell for data in _MDTOC_DATA for cell in _mdtoc_searches(data)]
    ),
    "com": PaperTable(
        "Chain of Methodologies, Figures 4 to 6 and Table 8",
        "com",
        [cell for data in ("aime", "gsm8k", "math500", "arc", "hotpotqa") for cell in _com(data)],
        _COM_SAMPLING,
    ),
    "com-ablations": PaperTable(
        "Chain of Methodologies, Table 5", "com", [*_ablations("aime"), *_ablations("hotpotqa")], _COM_SAMPLING
    ),
}
