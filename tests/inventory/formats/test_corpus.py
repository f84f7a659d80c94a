"""Real outputs of the tools, against the values that they are expected to give."""

import json
import math

import pytest

from seatrial.inventory.formats import file_reader
from seatrial.inventory.formats.kinds import KINDS

NOT_IN_CORPUS = {
    *("iblinkinfo", "k8s-pods", "nvidia-bug-report", "fabric-manager-log", "csaf"),
    *("nvidia-smi-text", "nvidia-smi-table", "nvidia-smi-error"),
}


def matches(expected, found):
    match expected:
        case dict():
            return isinstance(found, dict) and all(
                matches(each, found.get(key)) for key, each in expected.items()
            )
        case list():
            return all(any(matches(each, row) for row in found or []) for each in expected)
        case bool() | str() | None:
            return type(found) is type(expected) and found == expected
    return type(found) in (int, float) and math.isclose(found, expected, rel_tol=1e-3)


@pytest.mark.parametrize("kind", sorted(set(KINDS) - NOT_IN_CORPUS))
def test_every_file_gives_its_expected_values(corpus, kind):
    files = [path for path in (corpus / kind).iterdir() if ".expected" not in path.suffixes]
    assert files
    for path in files:
        expected = json.loads(path.with_suffix(".expected.json").read_text())
        found = file_reader.read(path.read_bytes()).to_data()
        wrong = [key for key in expected if not matches(expected[key], found.get(key))]
        assert not wrong, f"{path.name}: {wrong}, with counts {found['counts']}"
