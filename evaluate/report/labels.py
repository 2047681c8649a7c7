"""Short names that tell runs apart."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from metareason.evaluate.reading import Run
from metareason.evaluate.records import Header
from metareason.programs.storage.catalog import PROGRAMS

_LONGEST_SETTING, _LONGEST_LABEL = 28, 48


def label_runs(runs: Sequence[Run]) -> list[str]:
    """Name each run by its program, and by only as much of its model, data, settings or folder as sets it apart."""
    words = [[run.header.program] for run in runs]
    for shown in ([model_name(run.header) for run in runs], [PurePath(run.header.data).name for run in runs]):
        if len(set(shown)) > 1:
            for label, word in zip(words, shown, strict=True):
                label.append(word)

    settings = [_settings(run.header) for run in runs]
    for key in dict.fromkeys(key for each in settings for key in each):
        for alike in _alike(words):
            if len({settings[index].get(key, "") for index in alike}) > 1:
                for index in alike:
                    words[index].append(settings[index].get(key, ""))

    labels = [" ".join(filter(None, label)) for label in words]
    for depth in (1, 2):
        taken = Counter(labels)
        for index, run in enumerate(runs):
            folder = "/".join(run.folder.resolve().parts[-depth:])
            if len(labels[index]) > _LONGEST_LABEL and depth == 1:
                words[index] = [run.header.program]
            elif taken[labels[index]] == 1 or folder == labels[index]:
                continue
            labels[index] = " ".join(filter(None, [*words[index], f"({folder})"]))
    taken = Counter(labels)
    return [label if taken[label] == 1 else f"{label} #{number}" for number, label in enumerate(labels, 1)]


def model_name(header: Header) -> str:
    """The run's model, without its provider."""
    return header.model.name.rpartition("/")[2] if header.model else ""


def _alike(words: Sequence[Sequence[str]]) -> list[list[int]]:
    """Group the indexes of the runs whose labels are the same so far."""
    groups = defaultdict(list)
    for index, label in enumerate(words):
        groups[tuple(label)].append(index)
    return list(groups.values())


def _settings(header: Header) -> dict[str, str]:
    """Spell each of a run's settings for its label. A preset comes first, since it stands for several others."""
    program = PROGRAMS.get(header.program)
    defaults = (
        {name: p.default for name, p in inspect.signature(program.__init__).parameters.items()} if program else {}
    )
    values = {
        "preset": None,
        **header.settings,
        **{role: model.name.rpartition("/")[2] for role, model in header.role_models.items()},
        **(header.model.settings if header.model else {}),
        "adapter": header.adapter,
        "judge": header.judge and header.judge.name.rpartition("/")[2],
    }
    spelled = {key: _spell(key, value, defaults.get(key)) for key, value in values.items()}
    return {key: text for key, text in spelled.items() if len(text) <= _LONGEST_SETTING + len(key)}


def _spell(key: str, value: Any, default: Any) -> str:
    if isinstance(value, bool):
        return "" if value == (default is True) else key if value else f"{key}=false"
    if value is None or value in ("", [], {}):
        return ""
    return f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}"
