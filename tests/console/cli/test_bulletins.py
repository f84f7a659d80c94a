import json

from seatrial.inventory.models import Report
from tests.inventory.bulletins import A, bulletin, running


def test_a_folder_of_bulletins_is_imported_without_its_other_files(world, either_shell, tmp_path):
    running(world, "580.65.06", "gpu1")
    (folder := tmp_path / "2026/1").mkdir(parents=True)
    (folder / "1.json").write_text(json.dumps(bulletin("1", {A: (7.8, ["580.95.05"])})))
    for name in ("1.json.sha256", "1.md", f"{A}.json"):
        (folder / name).write_text("{}")

    done = either_shell.run("import", folder.parent)

    assert (done.exit_code, Report.objects.count()) == (0, 1)
    assert "1 node exposed" in done.stdout
    assert "Passed over 3 other files" in done.stderr
