"""The class of the models that `metareason.lm` builds."""

import re
from dataclasses import replace
from typing import Any

import dspy
from dspy import lm15

from metareason.runtime import dspy_compat
from metareason.runtime.branches import in_thread
from metareason.runtime.models.chat import ChatEngine, server_of
from metareason.runtime.models.profile import ModelProfile
from metareason.runtime.models.server import NO_KEY, Server, key_for, same_server, without_password, without_secrets
from metareason.runtime.scope import scope
from metareason.runtime.sending import complete

_PREFIX = re.compile(r"^(server|llama\.cpp|openai|hosted_vllm|ollama|ollama_chat|litellm_proxy|lm_studio)/")


class LM(dspy.LM):
    """A `dspy.LM` with a profile. Every call of it takes our one path, and no file that DSPy saves holds its key.

    Attributes:
        profile: How the model is to be asked, before its settings and its server are taken into account.
    """

    def __init__(self, model: str, profile: ModelProfile, **settings: Any) -> None:
        limit, temperature = settings.pop("max_tokens", None), settings.pop("temperature", None)
        super().__init__(model, **settings)
        # DSPy's constructor refuses values for GPT-5 that OpenAI takes.
        limit_name = "max_completion_tokens" if "max_completion_tokens" in self.kwargs else "max_tokens"
        self.kwargs |= {"temperature": temperature, limit_name: limit}
        self.profile = profile

    def __call__(self, prompt: lm15.Request | str | None = None, **options: Any) -> Any:
        prompt = options.pop("request", prompt)
        if isinstance(prompt, lm15.Request):
            given = {name: value for name, value in options.items() if value is not None}
            return complete(self, prompt, given)[0].response
        if not isinstance(prompt, str):
            return super().__call__(prompt, **options)  # It raises, and says how to migrate.
        outputs = []
        for request, given in dspy_compat.candidate_calls(
            self, options, dspy_compat.build_request(self, prompt, options)
        ):
            outputs += dspy_compat.outputs_of(self, request, complete(self, request, given)[0].response)
        return outputs

    async def acall(self, prompt: lm15.Request | str | None = None, **options: Any) -> Any:
        return await in_thread(self, prompt, **options)

    def copy(self, **changes: Any) -> "LM":
        """A copy with some settings changed. At another server's address, it has neither this key nor these headers."""
        server = server_of(self)
        client = server.client | {"api_base": server.address} if server else self.kwargs
        address = changes.get("api_base") or changes.get("base_url")
        if address and not same_server(address, client.get("api_base")):
            changes = {"api_key": key_for(address), "headers": None, "extra_headers": None, **changes}
        if "timeout" in changes:
            chosen = {**self.profile.chosen, "timeout": changes.pop("timeout")}
            changes["profile"] = replace(self.profile, chosen=chosen)
        if server and changes.keys() & {"model", *dspy_compat.CLIENT_KEYS}:
            given = {name: changes.pop(name) for name in dspy_compat.CLIENT_KEYS.intersection(changes)}
            names = server_names(changes["model"]) if "model" in changes else server.names
            changes["engine"] = ChatEngine(Server(address or server.address, names, server.client | given))
        return super().copy(**changes)

    def __deepcopy__(self, memo: dict[int, Any]) -> "LM":
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__() | {"history": []}
        return state if scope().pickle_keys else state | {"kwargs": self._public_settings()}

    def dump_state(self) -> dict[str, Any]:
        """The state of a plain `dspy.LM` for the same model, which loads without metareason and holds no secret."""
        plain = super().copy()
        plain.kwargs = self._public_settings()
        if server := server_of(self):
            address = without_password(server.describe().address or server.address)
            plain = dspy.LM.copy(plain, model=f"hosted_vllm/{server.names[0]}", engine="auto", api_base=address)
        return dspy.LM.dump_state(plain) | dspy_compat.SAVED_AS_PLAIN_LM

    def _public_settings(self) -> dict[str, Any]:
        settings = without_secrets(self.kwargs)
        if "api_base" in settings:  # Without a key of its own, it would be sent the provider's.
            settings |= {"api_base": without_password(settings["api_base"]), "api_key": NO_KEY}
        return settings


def server_names(name: str) -> tuple[str, ...]:
    """What a server may call a model. A prefix says how to reach it, but `openai/gpt-oss-20b` is also a whole name."""
    bare = _PREFIX.sub("", name)
    return (bare, name) if name.startswith(("openai/", "ollama/", "ollama_chat/")) else (bare,)
