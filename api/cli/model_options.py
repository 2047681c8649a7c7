"""The options that name models, and building them."""

import argparse
import logging
import re
from typing import TYPE_CHECKING

from metareason.cli.arguments import pairs, positive

if TYPE_CHECKING:
    import dspy


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """The models, and how they are called."""
    add = parser.add_argument_group("model").add_argument
    add("--model", default="local", metavar="NAME", help="local (the default), a GGUF file, or any LiteLLM name")
    add("--api-base", metavar="URL", help="an OpenAI-compatible chat server; its key is read from METAREASON_API_KEY")
    add("--role-model", action="append", default=[], metavar="ROLE=NAME", help="a model for one role")
    add("--temperature", type=float, metavar="X", help="the sampling temperature (default: the program's own, or 0.7)")
    add("--max-tokens", type=positive(int), metavar="N", help="the longest reply")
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
    """The main model, or another with the same options. `NAME@URL` gives that one a server of its own."""
    from metareason.runtime.models.building import is_local, lm

    # We report a cut-off reply ourselves, in the place where it happened.
    logging.getLogger("dspy.clients.lm").setLevel(logging.ERROR)
    api_base = None if name and is_local(name) else args.api_base
    if name and (own := re.fullmatch(r"(.+?)@(https?://.+)", name)):
        name, api_base = own.groups()
    return lm(
        name or args.model,
        api_base=api_base,
        temperature=args.temperature,
        max_tokens=args.max_tokens,
        cache=not args.no_cache,
    )
