"""The checker of algebra. It decides here what a step claims, and asks the SymPy worker for a counter-example."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from metareason.metrics import symbolic
from metareason.metrics.checks.arithmetic import MAX_CHARACTERS
from metareason.metrics.checks.delimiters import as_formula
from metareason.metrics.checks.derivation import Derivation
from metareason.metrics.checks.formulas import Chain, chains
from metareason.metrics.checks.phrases import in_symbols
from metareason.metrics.checks.quotations import are_quoted
from metareason.metrics.steps.checker import StepCheck
from metareason.runtime.errors import MetareasonError

logger = logging.getLogger(__name__)

_MOST_CLAIMS = 40
_CONTEXT = 4000  # Characters of the steps before.
_ROUNDED = 0.02
_APPROXIMATE = 0.1
_BEYOND_ARITHMETIC = re.compile(r"\\(?!frac|cdot|times|div|binom)[a-z]|\||\^\{\\?\w*[/{]|(?<![\\a-z])i(?![a-z])")
_IMAGINARY = re.compile(r"(?<![\\a-z])i(?:\^|\) ?[(^]|\}|\|)")
_MODULUS = re.compile(r"\(? ?\\?[pb]?mod ?\{?\(?(\d{1,18})\)?\}? ?\)?$")
_UNCHECKED = StepCheck(None)


def check_algebra(step: str, previous: Sequence[str] = ()) -> StepCheck:
    """Refute a step by a counter-example to an identity, to a value, or to an equation drawn from the one before."""
    if len(step) > MAX_CHARACTERS or not _has_algebra(step):
        return _UNCHECKED
    earlier = "".join(f"{text[-_CONTEXT:]}\n" for text in previous[-8:])[-_CONTEXT:]
    derivation, holds = Derivation(earlier, step), None
    try:
        for link, check in islice(_checks(derivation), _MOST_CLAIMS):
            if check.holds is False and _is_meant(derivation, link):
                return check
            holds = holds or check.holds or None
    except symbolic.TooHardError:  # Going on could cost the deadline again for each claim.
        return _UNCHECKED
    except (MetareasonError, OSError) as error:
        logger.warning("Algebra is not checked. %s", error)
        return _UNCHECKED
    return StepCheck(holds)


def _has_algebra(step: str) -> bool:
    return any(chain.variables or _BEYOND_ARITHMETIC.search(str(chain)) for chain in chains(in_symbols(step)))


def _checks(derivation: Derivation) -> Iterator[tuple[Chain, StepCheck]]:
    """Each claim of the step that is worth a question to the worker, and the verdict."""
    for at, chain in enumerate(derivation.chains):
        if chain.links[0].end > derivation.start and (premise := derivation.premise(at)):
            yield chain.links[0], _consequence(premise, chain.links[0])
        modulus = _MODULUS.search(chain.latex[-1])
        for place, link in enumerate(chain.links):
            left, right = link.sides
            if link.end <= derivation.start:
                continue
            if modulus:
                bare = Chain([left, replace(right, latex=_MODULUS.sub("", right.latex).strip())], link.relations)
                if bare.is_readable and not bare.variables and link.relations[0] in ("=", "≡") and int(modulus[1]):
                    yield link, _congruence(bare, int(modulus[1]))
            elif not link.is_readable or left.is_name or right.is_name:
                continue
            elif not link.variables or (link.variables == {"i"} and _IMAGINARY.search(left.latex)):
                if link.relations[0] in ("=", "≈") and _BEYOND_ARITHMETIC.search(str(link)):
                    yield link, _equality(link)
            elif not link.is_equation or left.variables != right.variables:
                continue
            elif len(chain.links) > 1 or derivation.is_rewriting(link):
                yield link, _identity(derivation, at, place)


def _is_meant(derivation: Derivation, link: Chain) -> bool:
    """Whether the writer stands by the claim as we have read it."""
    passage = derivation.passage(link)
    is_modular = bool(passage.moduli()) and not _MODULUS.search(link.latex[1])
    return passage.is_asserted() and not passage.is_corrected() and not is_modular


def _equality(link: Chain) -> StepCheck:
    found = symbolic.ask("unequal", *link.latex, _slack(link))
    if isinstance(found, bool):
        return StepCheck(found or None)
    if are_quoted(link):
        return _UNCHECKED
    where = f"at {found['where']}, " if found["where"] else ""
    values = f"the left side is {found['left']} and the right side is {found['right']}"
    return StepCheck(False, f"{as_formula(str(link))} is wrong: {where}{values}.")


def _identity(derivation: Derivation, at: int, place: int) -> StepCheck:
    """Two sides that differ are a fault only if they are not an equation that holds for some values."""
    links = derivation.chains[at].links
    link, before = links[place], links[place - 1]
    check = _equality(link)
    if check.holds is not False:
        return check
    goes_on = place > 0 and (
        derivation.is_rewriting(links[0]) or len(links) > 2 or (before.is_equation and _equality(before).holds)
    )
    if not goes_on and not symbolic.ask("alike", *link.latex):
        return _UNCHECKED
    others = (other for other in derivation.neighbours(at) if other.variables and other.variables <= link.variables)
    return _UNCHECKED if any(symbolic.ask("related", *link.latex, *other.latex) for other in others) else check


def _consequence(old: Chain, new: Chain) -> StepCheck:
    found = symbolic.ask("lost_solution", *old.latex, *new.latex, max(_slack(old), _slack(new)))
    if isinstance(found, bool):
        return StepCheck(found or None)
    if are_quoted(old, new):
        return _UNCHECKED
    claim = f"{as_formula(str(new))} does not follow from {as_formula(str(old))}"
    return StepCheck(False, f"{claim}: {found['where']} satisfies that, but not this.")


def _congruence(link: Chain, modulus: int) -> StepCheck:
    left = symbolic.ask("remainders", *link.latex, modulus)
    if not left or left[0] == left[1]:
        return StepCheck(bool(left) or None)
    remainders = f"on division by {modulus} the sides leave {left[0]} and {left[1]}"
    return StepCheck(False, f"{as_formula(str(link))} is wrong: {remainders}.")


def _slack(link: Chain) -> float:
    """By what share of their size rounding may have parted the sides."""
    written, is_approximate = str(link), link.relations == ["≈"]
    rounded = re.findall(r"\d*\.\d+", written) + re.findall(r"^\d+$", link.latex[1]) * is_approximate
    last_digits = [1 / max(int(number.replace(".", "")), 1) for number in rounded]
    replaces_pi = sum(r"\pi" in side for side in link.latex) == 1 and not re.search(r"\\(?:arc|sin|cos|tan)", written)
    return max(0, *last_digits, _ROUNDED * bool(rounded or replaces_pi), _APPROXIMATE * is_approximate)
