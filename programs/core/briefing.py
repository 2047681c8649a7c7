"""What a program's call tells each of its roles, however deep in the method: the task and the caller's options."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Annotated, Any

from dspy.lm15 import Message, Request, Response

from metareason.metrics.typed import TypedTask
from metareason.programs.adapter.prompts import Signature, marked
from metareason.programs.core.interface import Interface
from metareason.signatures.attempts import READ_AGAIN, REASONING_FIRST, REASONING_OPTIONAL
from metareason.signatures.frame import Repeated, Solution, Stated, Verbatim

_LONGEST_REPEATED = 300


@dataclass(frozen=True)
class Briefing:
    """The circumstances of a role's call.

    Attributes:
        task: The task, if it is typed.
        interface: The user's signature, whose fields a demonstration may have.
        options: The `config` and `lm` that the program was called with.
    """

    task: TypedTask | None = None
    interface: Interface | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


_BRIEFING = ContextVar[Briefing | None]("briefing", default=None)


def briefing() -> Briefing:
    """The briefing of the calling thread or task."""
    return _BRIEFING.get() or Briefing()


@contextmanager
def briefed(**changes: Any) -> Iterator[None]:
    """Run a block with some of the briefing's fields changed."""
    token = _BRIEFING.set(replace(briefing(), **changes))
    try:
        yield
    finally:
        _BRIEFING.reset(token)


def gives_answer(signature: Signature) -> bool:
    """Whether a role's reply ends on the answer to the whole problem."""
    return bool(marked(signature.output_fields, Stated) or marked(signature.output_fields, Solution))


@lru_cache(maxsize=256)
def typed_signature(signature: Signature, instructions: str, *, verbatim: bool, reasons: bool) -> Signature:
    """The signature of a role that answers a typed task. With our adapter, the task reads the reply `verbatim`.

    If it `reasons`, its reply must open with that: left to itself, a small model answers first and explains after.
    """
    for stock, typed in (REASONING_FIRST if reasons else REASONING_OPTIONAL).items():
        instructions = instructions.replace(stock, typed)
    if repeated := marked(signature.input_fields, Repeated):
        signature = signature.delete(repeated)
    if verbatim:
        signature = signature.delete("answer").with_updated_fields("working", type_=Annotated[str, Verbatim()])
    return signature.with_instructions(instructions)


def read_again(problem: str) -> str:
    """A typed problem as `reread` gives it. Only a short question that follows a context is repeated."""
    context, _, last = problem.rpartition("\n\n")
    repeated = f"\n{last}" if context and len(last) <= _LONGEST_REPEATED else ""
    return f"{problem}\n\n{READ_AGAIN}{repeated}"


@dataclass
class BriefedLM:
    """A model whose every prompt opens with a typed task's instructions, and holds the task's earlier turns.

    Attributes:
        is_answering: Whether the reply must end on the outputs. Any other role is only told what they are.
        choices_last: As in the model's profile.
    """

    lm: Any
    task: TypedTask
    is_answering: bool
    choices_last: bool

    def __getattr__(self, name: str) -> Any:
        return getattr(self.lm, name)

    def __call__(self, request: Request, **options: Any) -> Response:
        last = max(place for place, message in enumerate(request.messages) if message.role == "user")
        question = request.messages[last]
        lines = [f'a line that has "{name}:" and then {form}.' for name, form in self.task.forms.items()]
        ending = "End with " + "\nFollow it with ".join(lines)
        if not self.is_answering:
            parts = [self.task.answer_hint, request.system]
        elif self.choices_last and self.task.labels and question.text:
            parts = [self.task.instructions, request.system]
            question = Message.user(f"{question.text}\n\n{ending}")
        else:
            parts = [self.task.instructions, f"{request.system or ''}\n{ending}".strip()]
        turns = []
        for inputs, reply in self.task.turns:
            turns += [Message.user(inputs)] if inputs else []
            turns += [Message.assistant(reply)] if reply else []
        messages = (*request.messages[:last], *turns, question, *request.messages[last + 1 :])
        return self.lm(replace(request, system="\n\n".join(filter(None, parts)), messages=messages), **options)
