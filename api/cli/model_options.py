"""The options that name models, and building them."""

import argparse
import json
import re
from typing import TYPE_CHECKING, Any

from metareason.cli.arguments import pairs, positive
from metareason.runtime.errors import InputError

if TYPE_CHECKING:
    import dspy

# These have options of their own, or are no model's to set.
_NOT_OPTIONS = (
    *("name", "model", "api_base", "base_url", "api_key", "price", "timeout", "cache"),
    *("engine", "async_engine", "profile"),
)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """The models, and how they are called."""
    add = parser.add_argument_group("model").add_argument
    add(
        "--model",
        default="local",
        metavar="NAME",
        help="local (the default), a file or folder, or a LiteLLM name",
    )
    add("--api-base", metavar="URL", help="an OpenAI-compatible chat server; its key is read from METAREASON_API_KEY")
    add(
        "--role-model",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="a model for one role; NAME@URL is on a server of its own, whose key is read from a variable named after "
        "its host and port, such as METAREASON_API_KEY_LOCALHOST_4000",
    )
    add("--temperature", type=float, metavar="X", help="the sampling temperature (default: the model's own)")
    add("--max-tokens", type=positive(int), metavar="N", help="the longest reply, thinking included")
    add("--thinking", choices=("off", "low", "medium", "high"), help="how hard to think (default: the model's own way)")
    add(
        "--model-option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="another setting of the model, such as top_k=20; the value is JSON or plain text",
    )
    add("--price", type=_price, metavar="IN,OUT", help="dollars for a million prompt and completion tokens")
    add(
        "--timeout",
        type=positive(float),
        metavar="SECONDS",
        help="the longest that one request may take (default: an hour)",
    )
    add(
        "--concurrency",
        type=positive(int),
        default=8,
        metavar="N",
        help="most requests in flight (default: %(default)s)",
    )
    add("--no-cache", action="store_true", help="neither read nor write the cache of replies")


def role_models(args: argparse.Namespace) -> dict[str, str]:
    """The name of each role's own model."""
    return {role.lower().replace("-", "_"): name for role, name in pairs("--role-model", args.role_model).items()}


def build_model(args: argparse.Namespace, name: str | None = None) -> "dspy.LM":
    """The main model, or another with the same options. `NAME@URL` gives a model a server of its own.

    `METAREASON_API_KEY` and the headers among the options are for the main model's server, and go to no other.
    """
    from metareason.runtime.models.building import lm
    from metareason.runtime.models.local import is_local
    from metareason.runtime.models.server import key_for, same_server, without_secrets

    main_name, main_server = _split(args.model, args.api_base)
    if name is None:
        name, server = main_name, main_server
    else:
        name, server = _split(name, None if is_local(name) else main_server)
    flags = {key: vars(args)[key] for key in ("temperature", "max_tokens", "thinking", "timeout")}
    settings = _model_options(args) | {key: value for key, value in flags.items() if value is not None}
    same_provider = not server and not main_server and name.partition("/")[0] == main_name.partition("/")[0]
    if not (same_provider or same_server(server, main_server)):
        settings = without_secrets(settings) | {"api_key": server and key_for(server)}
    # The price is that of the main model. Another keeps its list price, if it has one.
    price = args.price if name == main_name else None
    return lm(name, api_base=server, price=price, cache=not args.no_cache, **settings)


def _split(name: str, server: str | None) -> tuple[str, str | None]:
    """The name and the address in `NAME@URL`, or else the name and this server."""
    own = re.fullmatch(r"(.+?)@(https?://.+)", name)
    return (own[1], own[2]) if own else (name, server)


def _model_options(args: argparse.Namespace) -> dict[str, Any]:
    options = {key.replace("-", "_"): _value(text) for key, text in pairs("--model-option", args.model_option).items()}
    if wrong := [key for key in options if key in _NOT_OPTIONS]:
        raise InputError(f"--model-option cannot set {wrong[0]}. See --help for the option that does.")
    return options


def _value(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def _price(text: str) -> tuple[float, float]:
    try:
        prompt, completion = (float(part.strip().removeprefix("$")) for part in text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be two amounts, such as 0.15,0.60, not {text}") from None
    return prompt, completion
