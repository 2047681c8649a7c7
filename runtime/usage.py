"""What model calls cost."""

from pydantic import BaseModel, ConfigDict

_EITHER_CURE = "more room with --max-tokens (or a larger context, if that ran out first)"


class Usage(BaseModel):
    """Calls, tokens and dollars, in total and per role. Two of them add up with `+`.

    `reasoning_tokens` are the part of the `completion_tokens` that was thinking.
    `cached_tokens` are the prompt tokens that the server took from its prefix cache. `cost` is in dollars, and None
    when no call had a known price. Of the `calls`, the `failed` ones met an error and so have no tokens.
    `models` has, for each model that was asked, the sorted names that its replies gave for it.
    """

    model_config = ConfigDict(frozen=True)

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    reasoning_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None
    unparsable: int = 0
    cut_off: int = 0
    failed: int = 0
    models: dict[str, list[str]] = {}
    roles: dict[str, "Usage"] = {}

    @property
    def tokens(self) -> int:
        """Prompt and completion tokens together."""
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Usage") -> "Usage":
        roles = dict(self.roles)
        for name, usage in other.roles.items():
            roles[name] = roles[name] + usage if name in roles else usage
        models = dict(self.models)
        for asked, names in other.models.items():
            models[asked] = sorted({*models.get(asked, ()), *names})
        return Usage(
            calls=self.calls + other.calls,
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            completion_tokens=self.completion_tokens + other.completion_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cost=other.cost if self.cost is None else self.cost + (other.cost or 0),
            unparsable=self.unparsable + other.unparsable,
            cut_off=self.cut_off + other.cut_off,
            failed=self.failed + other.failed,
            models=models,
            roles=dict(sorted(roles.items())),
        )


def cut_off_advice(usage: Usage, room: str = _EITHER_CURE) -> str:
    """What cures this usage's cut-off replies, as a sentence, or nothing if there were none.

    `room` names the limit that they met. A total cannot tell which it was, so the default names both.
    """
    less = ", or have it think less with --thinking low or off" if usage.reasoning_tokens else ""
    return f"Give the model {room}{less}." if usage.cut_off else ""
