"""The published schemas, with the files as an editor's YAML parser reads them."""

import json
import re

import pytest
import yaml
from jsonschema import Draft7Validator

from seatrial.changes.formats import json_schemas
from seatrial.console.cli import schemas
from seatrial.core.errors import Invalid
from tests.console.cli.conftest import shell  # noqa: F401
from tests.paths import ROOT

SHIPPED = ROOT / "seatrial/changes/shipped"
PLAN = "{title: T, targets: {pool: a}, procedure: p"
PROCEDURE = "{version: 1, name: p, title: T, apply: [{name: s, run: x}]"
SUITE = "{version: 1, name: s, title: T, detect_pct: 5"


def problems(kind, text):
    # To YAML 1.2, which editors read, a date is text.
    data = json.loads(json.dumps(yaml.load(text, yaml.CSafeLoader), default=str))
    schema = json.loads((ROOT / f"docs/reference/{kind}.schema.json").read_text())
    return [error.message for error in Draft7Validator(schema).iter_errors(data)]


@pytest.mark.parametrize("kind", json_schemas.FORMATS)
def test_the_command_prints_the_published_schema(shell, kind):  # noqa: F811
    printed = shell.ok("schema", kind)

    assert kind in schemas.FORMATS
    assert printed == (ROOT / f"docs/reference/{kind}.schema.json").read_text()
    Draft7Validator.check_schema(json.loads(printed))


@pytest.mark.parametrize("kind", ["procedure", "suite"])
def test_every_shipped_file_fits(kind):
    found = {
        file.name: problems(kind, file.read_text()) for file in SHIPPED.glob(f"{kind}s/*.yaml")
    }

    assert len(found) >= 5
    assert found == {name: [] for name in found}


def test_the_manuals_plans_and_a_released_one_fit():
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    plans = re.findall(r"(?s)```yaml\n(title:.*?)```", manual)
    plans += [file.read_text() for file in ROOT.glob("tests/release/versions/*/plan.yaml")]

    assert len(plans) >= 3
    assert [problem for text in plans for problem in problems("plan", text)] == []


@pytest.mark.parametrize(
    ("kind", "text", "fits"),
    [
        ("plan", PLAN + ", window: Tuesday night, controls: [a, b]}", True),
        ("plan", PLAN + ", window: {start: 2027-01-31 22:00, end: 2027-02-01 04:00}}", True),
        ("plan", PLAN + ", parameters: {a: 570.10, b: true}, drain: {interruptible: [a]}}", True),
        ("plan", "{title: T, targets: {driver: 570, hosts: [a]}, procedure: p}", True),
        ("plan", PLAN + ", wave: {size: 2}}", False),
        ("plan", PLAN + ", waves: {size: 0}}", False),
        ("plan", PLAN + ", rollback: {scope: some}}", False),
        ("plan", PLAN + ", parameters: {Not-A-Name: 1}}", False),
        ("procedure", PROCEDURE + ", parameters: {a: {type: boolean, default: true}}}", True),
        ("procedure", PROCEDURE + ", check: [{name: c, action: {name: no.such}}]}", False),
        ("suite", SUITE + ", checks: [{name: cpu, environment: {A: 1}}]}", True),
        ("suite", SUITE + ", checks: [{name: cpus}]}", False),
        ("suite", SUITE + "}", False),
    ],
)
def test_the_schema_agrees_with_the_console(kind, text, fits):
    try:
        accepted = bool(json_schemas.FORMATS[kind].from_yaml(text.encode()))
    except Invalid:
        accepted = False

    assert (accepted, not problems(kind, text)) == (fits, fits)
