"""The comparisons that guard a release can fail, and do not fail on what is only added."""

from copy import deepcopy

import pytest

from tests.release.promises import broken, lost


def body(name):
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{name}"}}}}


SCHEMA = {
    "paths": {
        "/nodes/": {
            "get": {
                "parameters": [{"in": "query", "name": "rack", "schema": {"type": "string"}}],
                "responses": {"200": body("Node")},
            },
            "post": {"requestBody": body("New"), "responses": {"201": {}}},
        }
    },
    "components": {
        "schemas": {
            "Node": {
                "type": "object",
                "required": ["state"],
                "properties": {
                    "state": {"type": "string", "enum": ["up", "down"]},
                    "gpus": {"type": "array", "items": {"$ref": "#/components/schemas/Gpu"}},
                    "parent": {"oneOf": [{"$ref": "#/components/schemas/Node"}, {"type": "null"}]},
                },
            },
            "Gpu": {"type": "object", "properties": {"uuid": {"type": "string"}}},
            "New": {"type": "object", "properties": {"name": {"type": "string", "maxLength": 9}}},
        }
    },
}
GET, SHAPES = "paths /nodes/ get", "components schemas"
GONE = object()


def altered(path, value):
    schema = place = deepcopy(SCHEMA)
    *parents, last = (int(word) if word == "0" else word for word in path.split())
    for key in parents:
        place = place[key]
    if value is GONE:
        del place[last]
    else:
        place[last] = value
    return schema


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("paths /nodes/", GONE, "GET /nodes/ is gone"),
        ("paths /nodes/ post", GONE, "POST /nodes/ is gone"),
        (f"{GET} parameters 0", GONE, "the parameter rack is gone"),
        (f"{GET} parameters 0 required", True, "rack is newly required"),
        (f"{GET} parameters 0 schema enum", ["a"], "rack is newly limited"),
        (f"{GET} responses 200", GONE, "the response 200 is gone"),
        (f"{SHAPES} Gpu properties uuid", GONE, "200.gpus[].uuid is gone"),
        (f"{SHAPES} Gpu properties uuid type", ["string", "null"], "uuid was of type"),
        (f"{SHAPES} Node properties state enum", ["up"], "state = 'down' is gone"),
        (f"{SHAPES} Node required", [], "state may now be left out"),
        (f"{SHAPES} New required", ["name"], "name is newly required"),
        (f"{SHAPES} New properties name", GONE, "request.name is gone"),
        (f"{SHAPES} New properties name maxLength", 8, "stricter maxLength"),
    ],
)
def test_what_would_break_a_client_is_found(path, value, words):
    assert words in "\n".join(broken(SCHEMA, altered(path, value)))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("paths /racks/", {"get": {}}),
        (f"{SHAPES} Gpu properties serial", {"type": "string"}),
        (f"{SHAPES} Gpu required", ["uuid"]),
        (f"{SHAPES} Node properties state enum", ["up", "down", "held"]),
        (f"{SHAPES} New properties name type", ["string", "null"]),
        (f"{SHAPES} New properties name maxLength", 10),
    ],
)
def test_what_is_only_added_passes(path, value):
    assert broken(SCHEMA, altered(path, value)) == []


def test_lost_data_is_found():
    old = {"nodes": [{"name": "gpu1"}], "rows": 2}

    assert list(lost(old, {"nodes": [{"name": "gpu1", "rack": "a"}], "rows": 2, "new": 1})) == []
    assert list(lost(old, {"nodes": [{}], "rows": 1})) == [
        "it.nodes[0].name is gone",
        "it.rows was 2, and is 1",
    ]
