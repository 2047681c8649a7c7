"""JSON schemas: the words that ask for one, and a type of its shape to stand in for a user's class."""

import json
import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, ForwardRef, Literal, Union
from uuid import UUID

from pydantic import AnyUrl, BaseModel, ConfigDict, Field, TypeAdapter, create_model

Schema = dict[str, Any]

_PLAIN = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}
_FORMATS = {"date": date, "date-time": datetime, "time": time, "duration": timedelta, "uuid": UUID, "uri": AnyUrl}
# Each keyword of JSON Schema, with Pydantic's name for it and the words that state it.
_BOUNDS = {
    "minimum": ("ge", "at least {}"),
    "maximum": ("le", "at most {}"),
    "exclusiveMinimum": ("gt", "above {}"),
    "exclusiveMaximum": ("lt", "below {}"),
    "multipleOf": ("multiple_of", "a multiple of {}"),
    "minLength": ("min_length", "at least {} characters"),
    "maxLength": ("max_length", "at most {} characters"),
    "minItems": ("min_length", "at least {} items"),
    "maxItems": ("max_length", "at most {} items"),
    "minProperties": ("min_length", "at least {} entries"),
    "maxProperties": ("max_length", "at most {} entries"),
    "pattern": ("pattern", "matching {}"),
}
_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "null",
    "date": "a date as YYYY-MM-DD",
    "date-time": "a date and time as YYYY-MM-DDTHH:MM:SS",
    "time": "a time as HH:MM:SS",
    "duration": "an ISO 8601 duration",
    "uuid": "a UUID",
    "uri": "a URL",
}
_DEEPEST = 6
_RULES_OF_TEXT = ("strip_whitespace", "to_lower", "to_upper")


def resolved(part: Any, whole: Schema) -> Schema:
    """A part of a schema, with the definition that it refers to in place."""
    if not isinstance(part, dict):
        return {}
    own = {key: value for key, value in part.items() if key != "$ref"}
    return whole["$defs"][part["$ref"].rpartition("/")[2]] | own if "$ref" in part else own


def options_of(part: Schema) -> list[Any]:
    """The values that a part lists, if it allows no others."""
    return [part["const"]] if "const" in part else part.get("enum", [])


def members_of(part: Schema) -> list[Schema]:
    """The members of a union. It is empty for any other type."""
    return part.get("anyOf") or part.get("oneOf") or []


def labels_in(schema: Any) -> set[str]:
    """Every text that is an option anywhere in a schema."""
    listed = [part.get("enum") or [part.get("const")] for part in _dictionaries(schema)]
    return {option for options in listed if isinstance(options, list) for option in options if isinstance(option, str)}


def describe(part: Any, whole: Schema, within: tuple[str, ...] = ()) -> str:
    """A type in a few words. `within` holds the references around it, so that a recursive type is described once."""
    reference, part = part.get("$ref", "") if isinstance(part, dict) else "", resolved(part, whole)
    if (reference and reference in within) or len(within) > _DEEPEST:
        return f"another {part.get('title', 'value')}"

    def inner(each: Any) -> str:
        return describe(each, whole, (*within, reference))

    in_json = "" if within else "JSON "
    if options := options_of(part):
        words = "one of " + ", ".join(each if isinstance(each, str) else json.dumps(each) for each in options)
    elif members := members_of(part):
        words = " or ".join(describe(each, whole, within) for each in members)
    elif "properties" in part:
        entries = "; ".join(f'"{name}": {inner(each)}' for name, each in part["properties"].items())
        words = f"a {in_json}object with the keys ({entries})"
    elif "prefixItems" in part:
        words = f"a {in_json}list of ({'; '.join(map(inner, part['prefixItems']))})"
    elif part.get("type") == "array":
        words = f"a {in_json}list, each item {inner(part.get('items'))}"
    elif part.get("type") == "object":
        words = f"a {in_json}object, each value {inner(part.get('additionalProperties'))}"
    else:
        words = _WORDS.get(part.get("format", "")) or _WORDS.get(part.get("type", ""), "any JSON value")
    notes = [wording.format(part[key]) for key, (_, wording) in _BOUNDS.items() if key in part]
    notes += [" ".join(part["description"].split()).removesuffix(".")] if part.get("description") else []
    return f"{words} ({', '.join(notes)})" if notes else words


def type_of(schema: Schema) -> Any:
    """The type that a schema describes."""
    defined: dict[str, Any] = {}
    forward: dict[str, str] = {}  # The name under which a definition is known while it is still being built.

    def bounded(part: Any) -> Any:
        if not isinstance(part, dict):
            return Any
        bounds = {name: part[key] for key, (name, _) in _BOUNDS.items() if key in part}
        if re.search(r"\(\?<?[=!]", bounds.get("pattern", "")):  # Pydantic's own engine cannot look around.
            bounds["pattern"] = re.compile(bounds["pattern"])
        return Annotated[shape(part), Field(**bounds)] if bounds else shape(part)

    def shape(part: Schema) -> Any:
        if (name := part.get("$ref", "").rpartition("/")[2]) and name not in defined:
            forward[name] = f"Definition{len(forward)}"
            defined[name] = ForwardRef(forward[name])
            defined[name] = bounded(schema["$defs"][name])
        if name:
            return defined[name]
        if options := options_of(part):
            return Literal[tuple(options)]
        if members := members_of(part):
            return Union[tuple(map(bounded, members))]  # noqa: UP007  The members are not known here.
        if "properties" in part:
            return model(part)
        if "prefixItems" in part:
            return tuple[tuple(map(bounded, part["prefixItems"]))]  # type: ignore[misc]
        if part.get("type") == "array":
            return (set if part.get("uniqueItems") else list)[bounded(part.get("items"))]
        if part.get("type") == "object":
            keys = bounded(part["propertyNames"] | {"type": "string"}) if "propertyNames" in part else str
            return dict[keys, bounded(part.get("additionalProperties"))]  # type: ignore[misc, valid-type]
        return _FORMATS.get(part.get("format", "")) or _PLAIN.get(part.get("type", ""), Any)

    def model(part: Schema) -> Any:
        fields: dict[str, Any] = {}
        for name, field in part["properties"].items():
            # A schema does not hold a factory's default, which is nearly always an empty collection.
            default = field.get("default", {"array": [], "object": {}}.get(field.get("type")))
            default = ... if name in part.get("required", ()) else default
            about = {"description": field.get("description"), "validate_default": default is not None}
            public = name.lstrip("_")  # Pydantic takes a name such as `_id` only as an alias.
            fields[public] = bounded(field), Field(default, alias=None if public == name else name, **about)
        config = ConfigDict(extra="forbid" if part.get("additionalProperties") is False else None)
        return create_model(part.get("title", "Value"), __config__=config, __doc__=part.get("description"), **fields)

    whole = bounded(schema)
    for each in [*defined.values(), whole]:
        if isinstance(each, type) and issubclass(each, BaseModel):
            each.model_rebuild(_types_namespace={forward[name]: defined[name] for name in forward})
    return whole


def validators_of(annotation: Any) -> list[str]:
    """The names of the functions and rules that check or change a value of this type, which no JSON schema can hold."""
    names = set()
    for part in _dictionaries(TypeAdapter(annotation).core_schema):
        if part.get("type") in ("no-info", "with-info"):
            function = getattr(part["function"], "func", part["function"])
            # Pydantic states its own bounds in the schema, and DSPy's types are not the user's.
            if not (getattr(function, "__module__", None) or "").startswith(("pydantic._internal", "dspy.")):
                names.add(getattr(function, "__qualname__", type(function).__name__).rpartition("<locals>.")[2])
        elif part.get("type") == "model" and part.get("post_init") and not part["cls"].__private_attributes__:
            names.add(f"{part['cls'].__name__}.model_post_init")
        elif part.get("type") == "dict" and part.get("keys_schema", {}).get("type") in ("int", "float", "date"):
            names.add(f"keys of type {part['keys_schema']['type']}")
        elif part.get("type") == "decimal":  # Its schema is that of a number or a text.
            names.add("Decimal")
        if part.get("type") == "model" and not part["cls"].__module__.startswith("dspy."):
            names.update(f"str_{rule}" for rule in _RULES_OF_TEXT if part["cls"].model_config.get(f"str_{rule}"))
        elif part.get("type") in ("str", "date", "datetime"):
            names.update(rule for rule in (*_RULES_OF_TEXT, "now_op") if part.get(rule))
    return sorted(names)


def _dictionaries(value: Any) -> Iterator[dict[str, Any]]:
    """Every dictionary in a nest of dictionaries and lists."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _dictionaries(item)
