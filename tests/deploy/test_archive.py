"""The backup file, and what is refused before the database is touched."""

import json
import threading
from contextlib import suppress

import pytest
from django.db import connection

from seatrial.console.backup import archive, files, saving
from seatrial.core.errors import Invalid
from seatrial.core.models import Cluster, Team


def quietly(progress):
    pass


def written(path, **overrides):
    manifest = {
        "format": 1,
        "seatrial": "9.9",
        "taken_at": "2026-01-01T00:00:00Z",
        "migrations": [],
        "tables": {"t": {"columns": ["id"], "rows": 2}},
        "files": [{"path": "procedures/a.yaml"}],
    }
    with archive.writing(path) as target:
        target.writestr("tables/t.jsonl", "[1]\n[2]\n")
        target.writestr("files/procedures/a.yaml", "new")
        target.writestr("manifest.json", json.dumps(manifest | overrides))
    return path


def read(path):
    with archive.reading(path, quietly) as (source, manifest):
        return manifest, source.read("tables/t.jsonl"), source.read("files/procedures/a.yaml")


def test_no_cut_and_no_wrong_byte_gives_other_content(tmp_path):
    path = written(tmp_path / "b")
    whole, content = path.read_bytes(), read(path)
    for index in range(len(whole)):
        path.write_bytes(whole[:index])
        with pytest.raises(Invalid, match=r"cut off|empty|not a backup"):
            read(path)
        path.write_bytes(whole[:index] + bytes([whole[index] ^ 0x41]) + whole[index + 1 :])
        with suppress(Invalid):
            assert read(path) == content  # some bytes, such as dates, mean nothing


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"format": 2, "tables": None}, "made by Seatrial 9.9, in a newer format"),
        ({"tables": {"t": {"columns": [], "rows": 3}}}, "has 2 rows, and should have 3"),
        ({"files": [{"path": "absent"}]}, "damaged in files/absent"),
        ({"files": [{"path": "../outside"}]}, "not inside the data directory"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(tmp_path, overrides, words):
    with pytest.raises(Invalid, match=words):
        read(written(tmp_path / "b", **overrides))


def test_a_backup_that_fails_leaves_no_file(data_dir):
    with pytest.raises(OSError, match="full"), archive.writing(data_dir / "b"):
        raise OSError("The disk is full")

    assert list(data_dir.iterdir()) == []


def test_files_are_put_back_if_the_commit_fails(tmp_path, data_dir):
    (data_dir / "procedures").mkdir()
    (data_dir / "procedures/a.yaml").write_text("old")

    with (
        archive.reading(written(tmp_path / "b"), quietly) as (source, manifest),
        suppress(OSError),
        files.replaced(source, manifest.files, quietly),
    ):
        assert (data_dir / "procedures/a.yaml").read_text() == "new"
        raise OSError

    assert [each.name for each in data_dir.iterdir()] == ["procedures"]
    assert (data_dir / "procedures/a.yaml").read_text() == "old"


@pytest.mark.django_db(transaction=True)
def test_a_backup_is_of_one_moment_and_keeps_no_writer_waiting(tmp_path, data_dir, monkeypatch):
    for name in ("probe/journal", "ssh/socket", "backups/old", "a.lock", "suites/own.yaml"):
        (data_dir / name).parent.mkdir(exist_ok=True)
        (data_dir / name).write_text(name)
    Cluster.objects.create(name="one")

    def write():
        Team.objects.create(name="Late")
        connection.close()

    def meanwhile(progress):
        if "core_cluster" in progress:
            writer = threading.Thread(target=write)
            writer.start()
            writer.join(30)

    monkeypatch.setattr(saving.tables, "BATCH", 1)
    manifest = saving.save(tmp_path / "b", meanwhile)

    assert (Team.objects.count(), manifest.tables["core_team"].rows) == (1, 0)
    assert [file.path for file in manifest.files] == ["suites/own.yaml"]
    assert (tmp_path / "b").stat().st_mode & 0o777 == 0o600
