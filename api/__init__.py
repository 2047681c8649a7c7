"""Make a language model plan, check its calculations, run code and vote before it answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metareason.evaluate import run as run
    from metareason.optimize import compile as compile
    from metareason.programs import Auto as Auto
    from metareason.programs import CoM as CoM
    from metareason.programs import ConceptTree as ConceptTree
    from metareason.programs import MajorityReview as MajorityReview
    from metareason.programs import MDToC as MDToC
    from metareason.programs import MethodologyLoop as MethodologyLoop
    from metareason.programs import VerifiedCalculation as VerifiedCalculation
    from metareason.programs.baselines import SelfConsistency as SelfConsistency
    from metareason.programs.core.result import Result as Result
    from metareason.programs.storage.saving import load as load
    from metareason.programs.storage.saving import save as save
    from metareason.runtime.errors import InputError as InputError
    from metareason.runtime.errors import MetareasonError as MetareasonError
    from metareason.runtime.errors import RunStopped as RunStopped
    from metareason.runtime.errors import StopReason as StopReason
    from metareason.runtime.models.building import lm as lm

# Loaded on first use, so that `metareason --help` does not wait for DSPy.
_HOMES = {
    "evaluate": ["run"],
    "optimize": ["compile"],
    "programs": ["Auto", "CoM", "ConceptTree", "MDToC", "MajorityReview", "MethodologyLoop", "VerifiedCalculation"],
    "programs.storage.saving": ["load", "save"],
    "programs.core.result": ["Result"],
    "programs.baselines": ["SelfConsistency"],
    "runtime.errors": ["InputError", "MetareasonError", "RunStopped", "StopReason"],
    "runtime.models.building": ["lm"],
}
__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"metareason.{home}"), name)
    raise AttributeError(f"module 'metareason' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
