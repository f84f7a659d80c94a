"""NVIDIA's own files, against the table that lies beside them."""

import re

from seatrial.inventory.services.file_imports import import_files
from tests.inventory.bulletins import running


def test_they_give_the_expected_table(world, signed_in, real_bulletins):
    readme = (real_bulletins / "README.md").read_text()
    names = re.findall(r"\|(\d+) \(\d{4}-\d\d\)", readme)
    table = re.findall(r"^\|(\d+\.[\d.]+)\|(.*)\|$", readme, re.MULTILINE)
    fixes = dict(re.findall(r"^\|(\d{4})\|([\d., ]+)\|", readme, re.MULTILINE))
    assert len(names) >= 4
    assert len(table) >= 11
    files = [(path.name, path.read_bytes) for path in real_bulletins.iterdir()]
    assert not any(x.problems for x in import_files(world.operator, world.cluster, files))
    client = signed_in(world.viewer)

    for number, (driver, cells) in enumerate(table):
        running(world, driver, f"gpu{number}")
        rows = {x["bulletin"]: x for x in client.read("exposures/", node=f"gpu{number}")["results"]}
        assert sorted(rows) == names
        for name, cell in zip(names, cells.split("|"), strict=True):
            state = {"?": "unknown", "0": "fixed"}.get(cell, "exposed")
            fix = next((x for x in fixes[name].split(", ") if x[:3] == driver[:3]), None)
            found = rows[name]["state"], len(rows[name]["open_cves"]), rows[name]["fixed_in"]
            assert found == (state, int(cell.replace("?", "0")), fix), (driver, name)
