"""JSON Schemas of the files that people write, for their editors.

A schema describes a file as an editor's YAML parser reads it, to which 580 is a number. The
console reads every scalar as text, and checks more than a schema can, such as how keys go together.
"""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from seatrial.changes.formats.benchmarks import BENCHMARKS
from seatrial.changes.formats.plan import Plan
from seatrial.changes.formats.procedure import Procedure
from seatrial.changes.formats.steps import ACTIONS
from seatrial.changes.formats.suite import Suite
from seatrial.core.documents import Document

FORMATS: dict[str, type[Document]] = {"plan": Plan, "procedure": Procedure, "suite": Suite}
# The draft that every editor knows.
_DIALECT = "http://json-schema.org/draft-07/schema#"
_TEXT = ["string", "number"]
_ANY_SCALAR = {"type": [*_TEXT, "boolean"]}
# By model and key, what its validators know and its type does not say.
_REFINEMENTS: dict[str, dict[str, dict[str, Any]]] = {
    "Call": {"name": {"enum": list(ACTIONS)}},
    "CheckSpec": {"name": {"enum": list(BENCHMARKS)}},
    "Parameter": {
        "default": {"anyOf": [_ANY_SCALAR, {"type": "null"}]},
        "choices": {"items": _ANY_SCALAR},
    },
}


class _ForEditors(GenerateJsonSchema):
    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": _TEXT}

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonSchemaValue:
        # Not the format date-time, which needs seconds and an offset.
        return {"type": "string", "examples": ["2027-01-31 22:00"]}

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        found = super().dict_schema(schema)
        for values in found.get("patternProperties", {}).values() or [
            found["additionalProperties"]
        ]:
            if values.get("type") == _TEXT:
                values |= _ANY_SCALAR
        return {"additionalProperties": False} | found

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        found = super().model_schema(schema)
        for key, refinement in _REFINEMENTS.get(schema["cls"].__name__, {}).items():
            found["properties"][key] |= refinement
        if schema["cls"] is Procedure:
            # The library fills these in.
            del found["properties"]["included"], found["properties"]["files"]
        return found

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def as_text(kind: str) -> str:
    found = FORMATS[kind].model_json_schema(
        ref_template="#/definitions/{model}", schema_generator=_ForEditors
    )
    found["definitions"] = found.pop("$defs")
    return json.dumps({"$schema": _DIALECT, **found, "title": f"A Seatrial {kind}"}, indent=2)
