"""The OpenAPI document of the programs' own routes."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from metareason.server.programs import Endpoint


class Fault(BaseModel):
    """Why a request failed. `param` names the field that was at fault, if one was."""

    message: str
    type: str
    param: str | None
    code: str | None


class ErrorReply(BaseModel):
    """The body of every reply whose status is not 200."""

    error: Fault


class _Lenient(GenerateJsonSchema):
    """A type that JSON Schema cannot describe is left open, so that it does not cost the whole document."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {}


def openapi_document(endpoints: Mapping[str, Endpoint], needs_key: bool) -> dict[str, Any]:
    """A path for each program, with the types of its inputs and outputs."""
    requests = [(each.request_model, "validation") for each in endpoints.values()]
    replies = [(model, "serialization") for model in (ErrorReply, *(each.reply_model for each in endpoints.values()))]
    references, definitions = models_json_schema(
        [*requests, *replies],  # type: ignore[list-item]
        ref_template="#/components/schemas/{model}",
        schema_generator=_Lenient,
    )

    def body(description: str, model: type[BaseModel], mode: Any = "serialization") -> dict[str, Any]:
        return {"description": description, "content": {"application/json": {"schema": references[model, mode]}}}

    paths = {}
    for name, endpoint in endpoints.items():
        request = body("The program's inputs, and any options.", endpoint.request_model, "validation")
        responses = {"200": body("Its outputs.", endpoint.reply_model), "default": body("A failure.", ErrorReply)}
        operation = {"operationId": name, "requestBody": request | {"required": True}, "responses": responses}
        paths[f"/v1/programs/{quote(name)}"] = {"post": operation}
    return {
        "openapi": "3.1.0",
        "info": {"title": "metareason", "version": version("metareason")},
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"key": []}] if needs_key else [],
    }
