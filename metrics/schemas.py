"""A type with the shape of a JSON schema. It stands in for a user's class, which no file may hold."""

from datetime import date, datetime
from typing import Annotated, Any, Literal, Union

from pydantic import Field, create_model

_PLAIN = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}
_FORMATS = {"date": date, "date-time": datetime}
_BOUNDS = {
    **{"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"},
    **{"minLength": "min_length", "maxLength": "max_length", "minItems": "min_length", "maxItems": "max_length"},
}


def type_of(schema: dict[str, Any]) -> Any:
    """The type. Where a definition refers to itself, any value will do."""
    defined: dict[str, Any] = {}

    def bounded(part: Any) -> Any:
        if not isinstance(part, dict):
            return Any
        bounds = {name: part[key] for key, name in _BOUNDS.items() if key in part}
        return Annotated[shape(part), Field(**bounds)] if bounds else shape(part)

    def shape(part: dict[str, Any]) -> Any:
        if (name := part.get("$ref", "").rpartition("/")[2]) and name not in defined:
            defined[name] = Any
            defined[name] = bounded(schema["$defs"][name])
        if name:
            return defined[name]
        if "enum" in part or "const" in part:
            return Literal[tuple(part.get("enum") or [part["const"]])]
        if "anyOf" in part:
            return Union[tuple(map(bounded, part["anyOf"]))]  # noqa: UP007  The members are not known here.
        if "properties" in part:
            return model(part)
        if "prefixItems" in part:
            return tuple[tuple(map(bounded, part["prefixItems"]))]  # type: ignore[misc]
        if part.get("type") == "array":
            return (set if part.get("uniqueItems") else list)[bounded(part.get("items"))]
        if part.get("type") == "object":
            return dict[str, bounded(part.get("additionalProperties"))]  # type: ignore[misc]
        return _FORMATS.get(part.get("format", "")) or _PLAIN.get(part.get("type", ""), Any)

    def model(part: dict[str, Any]) -> Any:
        fields: dict[str, Any] = {}
        for name, field in part["properties"].items():
            fields[name] = bounded(field), ... if name in part.get("required", ()) else field.get("default")
        return create_model(part.get("title", "Value"), **{k: v for k, v in fields.items() if not k.startswith("_")})

    return bounded(schema)
