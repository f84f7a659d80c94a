"""What the reader makes of CSAF, and what a bulletin then says of a driver."""

import json

import pytest

from seatrial.core.errors import Invalid
from seatrial.inventory.bulletins.exposure import Exposure
from seatrial.inventory.formats.file_reader import read
from tests.inventory.bulletins import A, B, bulletin
from tests.inventory.formats import SAMPLES


def parsed(document):
    return read(json.dumps(document).encode()).parts[0].output


@pytest.mark.parametrize(
    ("driver", "state", "still_open", "score", "fixed_in"),
    [
        ("580.65.06", "exposed", [A, B], 7.8, "580.126.09"),
        ("580.95.05", "exposed", [B], 4.4, "580.126.09"),  # 95 is below 126
        ("580.126.09", "fixed", [], 7.8, "580.126.09"),
        ("580.126.9", "fixed", [], 7.8, "580.126.09"),
        ("570.211.01", "fixed", [], 7.8, "570.211.01"),  # though it is below 580.95.05
        ("590.48.01", "unknown", [], 7.8, None),  # though it is above every fix
        ("550.163.01", "unknown", [], 7.8, None),
        *((driver, "unknown", [], 7.8, None) for driver in ("", "580", "stopped", "1.580.200")),
    ],
)
def test_each_cve_is_compared_within_the_branch(driver, state, still_open, score, fixed_in):
    flaws = {A: (7.8, ["570.211.01", "580.95.05"]), B: (4.4, ["580.126.09"])}
    found = Exposure(parsed(bulletin("1", flaws)), driver)
    assert (found.state, found.open_cves) == (state, still_open)
    assert (found.score, found.fixed_in) == (score, fixed_in)
    assert bool(found.why_unknown) == (state == "unknown")


def test_windows_geforce_and_guests_say_nothing_of_a_node():
    sample = read(SAMPLES["csaf.json"].encode()).parts[0].output
    states = [Exposure(sample, x).state for x in ("580.100.01", "570.300.01", "535.999.99")]
    assert states == ["fixed", "unknown", "exposed"]
    assert sample.other_linux_cves == [B]
    renamed = SAMPLES["csaf.json"].replace('"Tesla"', '"Something new"')
    assert read(renamed.encode()).parts[0].output == sample  # by the products' IDs


@pytest.mark.parametrize(
    ("status", "states"),
    [
        ({"known_affected": ["<580.95.05"]}, "exposed fixed fixed"),
        ({"known_affected": ["580.95.05"]}, "exposed exposed exposed"),
        ({"fixed": ["580.95.05", "580.126.09"]}, "exposed exposed fixed"),
        ({"first_fixed": ["580.95.05"], "fixed": ["580.126.09"]}, "exposed fixed fixed"),
        ({"under_investigation": ["580.95.05"]}, "unknown unknown unknown"),
        ({"recommended": ["580.95.05"]}, "unknown unknown unknown"),
    ],
)
def test_the_other_statuses_of_the_standard(status, states):
    document = bulletin("1", {A: (7.8, ["580.95.05", "580.126.09"])})
    document["vulnerabilities"][0]["product_status"] = status
    drivers = ("580.65.06", "580.95.05", "580.126.09")
    assert [Exposure(parsed(document), x).state for x in drivers] == states.split()


def test_revisions_are_ordered_as_numbers():
    revisions = ["1", "1.0.1+build", "2.0.0-rc1", "2.0.0", "9.0.0", "10"]
    read_back = [parsed(bulletin("1", {A: (1, ["580.95.05"])}, each)) for each in revisions[::-1]]
    assert [x.revision for x in sorted(read_back, key=lambda x: x.recency)] == revisions


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"csaf_version": "2.0"', '"csaf_version": "2.1"', "reads CSAF 2.0, and this says 2.1"),
        ('"id": "0001",', "", "no document.tracking.id"),
        ('"2.0.0"', '"latest"', "'latest', is not like 2 or 2.0.0"),
        ("2026-03-01T00:00:00Z", "1/3/26", "is not a date in ISO 8601"),
        ('"vulnerabilities"', '"other"', "it is not whole"),
        ('"product_status"', '"other"', "CVE-0000-0001 has no product_status"),
        ('id": "linuxr580_tesla_before"', 'id": "x"', "which the product_tree lacks"),
        ('"baseScore": 7', '"baseScore": 70', "less than or equal to 10"),
        ('"vulnerabilities": [', '"vulnerabilities": [' + "{}," * 1000, "1,000 CVEs"),
        ("  ]\n}\n", "", "cut off"),
        ("  ]\n}\n", '  ]\n}\n{"a": 1}', "one bulletin to a file"),
    ],
)
def test_a_bulletin_that_could_be_misread_is_refused(old, new, problem):
    with pytest.raises(Invalid, match=problem):
        read(SAMPLES["csaf.json"].replace(old, new).encode())
