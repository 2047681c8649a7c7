"""Having a model write instructions, in prompts that a small one can hold and with no harm done when it fails."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import dspy
from dspy.utils.exceptions import AdapterParseError

from metareason.optimize.trials import Trials
from metareason.programs.adapter.plain import PlainAdapter
from metareason.programs.adapter.prompts import Signature, label
from metareason.programs.core.role import Role
from metareason.runtime.calls import MeteredAdapter
from metareason.runtime.errors import BranchError, ModelError
from metareason.signatures.frame import Line, Working

REFLECTOR = "reflector"
LONGEST_CASES = 7000
_MORE_WORDS = 60
_QUOTE_WORDS = 8


class Reflect(dspy.Signature):
    """You improve the instruction of an assistant that does one part of solving problems."""

    cases: str = dspy.InputField(desc="what the assistant was given, its reply, and feedback on it")
    current_instruction: str = dspy.InputField()
    request: str = dspy.InputField()
    new_instruction: Annotated[str, Line(), Working()] = dspy.OutputField()


class Tally:
    """How the calls to the reflection model went."""

    def __init__(self) -> None:
        self.asked = self.usable = 0
        self.errors: list[ModelError] = []


def voters(roles: Mapping[str, dspy.Predict]) -> list[str]:
    """The roles that each solve the whole problem for one vote, as Auto's readers do."""
    return [name for name, role in roles.items() if getattr(role, "group", None) == "solver"]


class Reflection:
    """GEPA's choice of the roles to rewrite next, and its proposer of instructions."""

    def __init__(self, trials: Trials, tally: Tally) -> None:
        self._trials, self._tally, self.rounds = trials, tally, 0
        self._rewrites: Counter[str] = Counter()
        self._reflector = Role(REFLECTOR, Reflect, tries=2)

    def choose(self, state: Any, runs: Sequence[Any], scores: Any, index: int, candidate: dict[str, str]) -> list[str]:
        """Of the roles that were called, the one rewritten least often; of those, the one with the most faults."""
        replies = [(role, reply._reply) for run in runs for role, _, reply in run["trace"]]
        faults: dict[str, int] = {}
        for role, reply in replies:
            name = next(iter(role.signature.fields.values())).json_schema_extra["role"]
            faults[name] = faults.get(name, 0) + 2 * bool(reply.faults) + (not reply.led_right)
        chosen = min(faults or candidate, key=lambda name: (self._rewrites[name], -faults.get(name, 0)))
        # One better voter would be outvoted by the others, and GEPA would see no gain in it.
        voting = [name for name in voters(self._trials.candidates.roles) if name in faults]
        together = voting if chosen in voting else [chosen]
        self._rewrites.update(together)
        return together

    def __call__(
        self, candidate: dict[str, str], reflective_dataset: Mapping[str, Any], components_to_update: list[str]
    ) -> dict[str, str]:
        """The new instructions. With none, GEPA goes on to its next round without paying for a trial."""
        self.rounds += 1
        rewritten = {}
        for name in components_to_update:
            self._tally.asked += 1
            try:
                rewritten[name] = self._rewrite(name, candidate[name], reflective_dataset[name])
            except (BranchError, ModelError) as error:
                self._tally.errors += [error] if isinstance(error, ModelError) else []
                self._trials.progress(f"No new instruction for {name}: {error}")
            else:
                self._tally.usable += 1
                self._trials.progress(f"Trying for {name}: {rewritten[name]}")
        return rewritten

    def _rewrite(self, name: str, current: str, cases: Sequence[Mapping[str, Any]]) -> str:
        candidates = self._trials.candidates
        request = (
            "Write a better instruction for the same job, which helps the assistant to avoid such mistakes on new "
            f"problems. Use at most {len(current.split()) + _MORE_WORDS} words. Do not solve or mention these cases."
        )
        if name in candidates.menus:
            request += ' Keep one line "Name: when to use it" for each methodology.'
        reply = self._reflector(
            cases="".join(_case(number, case, LONGEST_CASES // len(cases)) for number, case in enumerate(cases, 1)),
            current_instruction=current,
            request=request,
            config={"rollout_id": self._tally.asked},
        )
        text = _unwrapped(reply.new_instruction)
        _check_rewrite(text, current, [request, *(case["Inputs"].get("problem", "") for case in cases)])
        text = candidates.fit_instructions(name, text)
        if text in (current, candidates.roles[name].signature.instructions):
            raise BranchError("the reflector changed nothing, or wrote more than the limit on a prompt")
        return text


class ProposalAdapter:
    """Meters the calls in which MIPROv2 and SIMBA write instructions. One that fails proposes no change."""

    def __init__(self, tally: Tally, problems: Sequence[str]) -> None:
        self._tally, self._problems, self._chosen = tally, problems, MeteredAdapter(dspy.settings.adapter).chosen

    def __getattr__(self, name: str) -> Any:
        return getattr(MeteredAdapter(object.__getattribute__(self, "_chosen")), name)

    def __call__(self, lm: Any, lm_kwargs: Any, signature: Signature, demos: Any, inputs: Any) -> list[dict[str, Any]]:
        # Our adapter takes a bare reply for the only field, and cannot read SIMBA's mapping of advice.
        adapter = self._chosen or (PlainAdapter() if len(signature.output_fields) == 1 else None)
        self._tally.asked += 1
        try:
            replies = MeteredAdapter(adapter, REFLECTOR)(lm, lm_kwargs, signature, demos, inputs)
            if "basic_instruction" in inputs:
                _check_rewrite(replies[0]["proposed_instruction"], inputs["basic_instruction"], self._problems)
        except (BranchError, AdapterParseError, ModelError) as error:
            self._tally.errors += [error] if isinstance(error, ModelError) else []
            if "basic_instruction" not in inputs:  # DSPy survives all of its other calls failing.
                raise
            return [dict.fromkeys(signature.output_fields, "")]
        self._tally.usable += 1
        return replies


def _check_rewrite(text: str, current: str, shown: Sequence[str]) -> None:
    """Raises `BranchError` if a model that was asked for an instruction repeated or solved what it was shown."""
    if (_phrases(text) - _phrases(current)) & set().union(*map(_phrases, shown)):
        raise BranchError("the reflector copied from its prompt")
    if re.search(r"(?im)answer is:? *[-$]?\d|^[ $]*\\boxed\{-?\d", text):
        raise BranchError("the reflector solved a problem")


def _case(number: int, case: Mapping[str, Any], room: int) -> str:
    given = case["Inputs"]
    repeats = {name for name, text in given.items() if name != "problem" and text == given.get("problem")}
    fields = [(label(name), text) for name, text in given.items() if text and name not in repeats]
    fields += [(f"Assistant's {label(name).lower()}", text) for name, text in case["Generated Outputs"].items() if text]
    fields.append(("Feedback", case["Feedback"]))
    longest = room
    while sum(min(len(text), longest) + len(name) for name, text in fields) > room and longest > 40:
        longest = longest * 9 // 10
    return f"\n\nCase {number}\n" + "\n".join(f"{name}: {_clipped(text, longest)}" for name, text in fields)


def _clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest // 2]} [...] {text[-longest // 2 :]}"


def _unwrapped(text: str) -> str:
    """Without the words of introduction, the fence or the quotes that models put around what they were asked for."""
    text = re.sub(r"(?i)\A[^\n:]{0,80}\binstruction\b[^\n:]{0,60}:\**", "", text.strip()).strip()
    whole = re.fullmatch(r'(?s)```(?:text|markdown)?\n(.*?)```|"([^"]*)"', text)
    return (whole[1] or whole[2] or "").strip() if whole else text


def _phrases(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return {tuple(words[at : at + _QUOTE_WORDS]) for at in range(len(words) - _QUOTE_WORDS + 1)}
