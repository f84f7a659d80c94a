"""The pages, the API and the commands."""

import json
import re

import pytest
from click.testing import CliRunner
from django.core.files.uploadedfile import SimpleUploadedFile

from seatrial.console.cli import seatrial
from seatrial.core.actors import Actor
from seatrial.core.errors import Invalid
from seatrial.inventory.models import Asset, Report
from seatrial.inventory.services import allocations
from tests.inventory.formats import SAMPLES

XML = SAMPLES["nvidia-smi-xml.xml"]


def uploads(**texts):
    return [SimpleUploadedFile(name, text.encode()) for name, text in texts.items()]


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setattr("seatrial.console.cli.boot.console", lambda: None)
    return lambda *arguments, **more: CliRunner().invoke(
        seatrial, list(map(str, arguments)), **more
    )


def test_inspect_needs_no_database(command):
    assert json.loads(command("inspect", "-", "--json", input=XML).stdout)["counts"]["gpus"] == 2
    assert "2 × NVIDIA B200, driver 580.95.05" in command("inspect", "-", input=XML).stdout


def test_the_command_imports_folders_and_standard_input(world, command, tmp_path):
    (tmp_path / "in/rack1").mkdir(parents=True)
    for name, text in {"rack1/gpu1.xml": XML, "notes": "Hello", ".hidden": "x"}.items():
        (tmp_path / "in" / name).write_text(text)
    preview = command("import", tmp_path / "in", "--name-by", "file", "--dry-run")
    assert ("+ Node gpu1" in preview.stdout, Asset.objects.count()) == (True, 0)
    done = command("import", tmp_path / "in", tmp_path / "absent", "--name-by", "file")
    assert isinstance(done.exception, Invalid)
    assert str(done.exception) == "2 of 3 files refused. The rest were stored."
    assert "absent: refused. No such file" in done.stderr
    assert command("import", "-", "--node", "gpu1", input=SAMPLES["fio.json"]).exit_code == 0
    assert Asset.objects.get(name="gpu1").reports.count() == 2


def test_the_page_previews_and_stores_only_when_confirmed(world, client):
    client.force_login(world.operator.user)
    refused = client.post("/import/", {"node": "a"}, headers={"HX-Request": "true"})
    assert re.search(r'id="id_file_error".* hx-swap-oob=.*>This field is required', refused.text)
    given = {"name_by_file": "on"}
    preview = client.post("/import/", given | {"file": uploads(gpu1=XML, empty="")}).text
    assert all(words in preview for words in ("+ Driver: 580.95.05", "is empty", "Import 1 file"))
    assert not Report.objects.exists()
    done = client.post("/import/", given | {"file": uploads(gpu1=XML), "confirm": "yes"}).text
    link = f"/reports/{Report.objects.get().pk}/"
    assert link in done
    for path in ("/reports/?q=gpu1", "/timeline/", f"/nodes/{Asset.objects.get().pk}/"):
        assert link in client.get(path).text


def test_the_api_answers_for_each_file(world, client):
    client.force_login(world.operator.user)

    def post(files, **given):
        return client.post("/api/v1/reports/", {"file": uploads(**files), "node": "gpu1", **given})

    preview = post({"a": XML}, dry_run=True).json()["files"][0]["parts"][0]
    assert (preview["changes"][0], preview["report_id"]) == ("+ Node gpu1", None)
    refused = post({"a": XML[:300]})
    assert (refused.status_code, "a: The file is cut off" in refused.json()["detail"]) == (
        400,
        True,
    )
    mixed = post({"a": XML, "b": "Hello"})
    assert (mixed.status_code, [each["kind"] for each in mixed.json()["files"]]) == (
        207,
        [None, "nvidia-smi-xml"],
    )
    (listed,) = client.get("/api/v1/reports/?node=gpu1").json()["results"]
    assert len(client.get(f"/api/v1/reports/{listed['id']}/").json()["content"]["gpus"]) == 2


def test_every_kind_has_a_page_and_text_stays_text(world, bring, client):
    client.force_login(world.viewer.user)
    marked_up = {"<b>": SAMPLES["kernel-log.log"].replace("MMU Fault", "<b>Fault")}
    results = bring(SAMPLES | marked_up, node="gpu1")
    assert [result.problems for result in results if result.problems] == []
    for report in Report.objects.all():
        text = client.get(f"/reports/{report.pk}/").text
        assert ("<td" in text, "<b>" in text) == (True, False), report.kind
    jobs = Report.objects.get(kind="slurm-sacct", file_name="slurm-sacct.txt")
    found = client.get(f"/reports/{jobs.pk}/?q=pending&table=jobs&page=x").text
    assert ("sweep" in found, "gpu09" in found) == (True, False)


def test_an_owner_sees_only_the_hardware_reports_of_their_nodes(world, bring, client):
    bring({"not-zebra": SAMPLES["fio.json"], "pods": SAMPLES["dcgm-exporter.prom"]}, node="ours")
    bring({"a": SAMPLES["fio.json"], "b": SAMPLES["slurm-sacct.txt"]}, node="zebra")
    allocations.grant(Actor.shell(), world.cluster, world.team, hosts="ours")
    client.force_login(world.owner.user)
    own = Report.objects.get(asset__name="ours", kind="fio")
    for root in ("/reports/", "/api/v1/reports/"):
        assert "zebra" not in client.get(root).text + client.get(f"{root}{own.pk}/").text
        for report in Report.objects.all():
            assert client.get(f"{root}{report.pk}/").status_code == (200 if report == own else 404)
    assert client.get("/api/v1/reports/?q=zebra").json()["count"] == 0
