"""Giving a loaded `Auto` the roles that its file has learned something for, even in ways that it does not use.

Files of release 0.3 and before hold the roles of every way.
"""

import re
from collections.abc import Mapping

import dspy

from metareason.programs.core.role import roles
from metareason.programs.storage.learned import learned_by, modules_of, predictors_of
from metareason.programs.storage.saved_file import SavedProgram, SavedRole
from metareason.programs.ways import PARTS, Ways

# In a subclass of `Auto` with a constructor of its own, roles are named by the path of their attributes.
_MOVED = {
    r"\bways\.readers\[": "ways.parts[",
    r"\bways\.branch\.reviewer$": "ways.parts[reviewer]",
    r"\bways\.branch\b": "ways.parts[concept]",
    r"\bways\.loop\b": "ways.parts[loop]",
}


def with_todays_paths(saved: SavedProgram) -> SavedProgram:
    """The file with the paths of release 0.3 changed to where those attributes now are."""
    moved_roles = {_moved(name): role for name, role in saved.roles.items()}
    moved_parts = {_moved(name): part for name, part in saved.parts.items()}
    return saved.model_copy(update={"roles": moved_roles, "parts": moved_parts})


def is_inside_ways(path: str) -> bool:
    """Whether a module is one of the parts that `Auto` builds for its ways."""
    return "ways.parts[" in path


def restore_ways(program: dspy.Module, saved: Mapping[str, SavedRole]) -> dict[str, SavedRole]:
    """Build each unused part whose saved prompts are not the default ones. Returns the roles that then have a place."""
    every_ways = [module for _, module in modules_of(program) if isinstance(module, Ways)]
    unused = [(ways, part) for ways in every_ways for part in PARTS if part not in ways.parts]
    for ways, part in unused:
        ways.add_part(part)
    names = {id(role): name for name, role in predictors_of(program).items()}
    kept = dict(saved)
    for ways, part in unused:
        defaults = {names[id(role)]: learned_by(role.name, role) for role in roles(ways.parts[part])}
        if all(saved.get(name, default) == default for name, default in defaults.items()):
            del ways.parts[part]
            kept = {name: role for name, role in kept.items() if name not in defaults}
    return kept


def _moved(path: str) -> str:
    for old, new in _MOVED.items():
        path = re.sub(old, new, path)
    return path
