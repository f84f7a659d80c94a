"""From an imported bulletin to the list, the page and the notices."""

import csv
import json
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from seatrial.console.attention import AttentionList
from seatrial.console.demo.bulletin import document
from seatrial.core.actors import Actor
from seatrial.core.errors import Forbidden
from seatrial.core.models import Role
from seatrial.core.services import clusters
from seatrial.inventory.bulletins import notices
from seatrial.inventory.formats.csaf import Bulletin
from seatrial.inventory.formats.settings import NONE
from seatrial.inventory.ingest import record_versions
from seatrial.inventory.models import Asset, Import, Pool, Report, Version
from seatrial.inventory.services import allocations, withdrawals
from seatrial.inventory.services.file_imports import import_files
from seatrial.notifications.models import Notice
from tests.console.web.test_pages import MARKUP, words
from tests.inventory.bulletins import RELEASED, A, B, bring, bulletin, running

OLD, FIXED, NEWER, UNLISTED = "580.65.06", "580.95.05", "580.126.09", "550.163.01"
FIRST = bulletin("1", {A: (7.8, [FIXED])})
REVISED = bulletin("1", {A: (7.8, [FIXED]), B: (5.5, [NEWER])}, "2.0.0")


@pytest.fixture
def viewer(world, signed_in):
    return signed_in(world.viewer)


def states(client, **query):
    return {x["node"]: x["state"] for x in client.read("exposures/", **query)["results"]}


def test_a_row_goes_by_the_running_driver(world, viewer):
    node = running(world, OLD, "gpu1")
    record_versions(node, {"driver": NEWER}, at=timezone.now(), aspect="installed")
    running(world, FIXED, "gpu2")
    (stored,) = bring(world, FIRST)

    assert stored.notes == ["In main: 1 node exposed, 0 unknown and 1 fixed."]
    (row,) = viewer.read("exposures/", node="gpu1")["results"]
    expected = {"bulletin": "1", "cves": [A], "score": 7.8, "fixed_in": FIXED, "state": "exposed"}
    assert row | expected == row
    assert states(viewer, state="fixed") == {"gpu2": "fixed"}
    assert viewer.get("/api/v1/exposures/?state=safe").status_code == 400
    assert f"1 CVE. Fixed in {FIXED}. Exposed" in words(viewer.get(f"/nodes/{node.pk}/"))


def test_only_a_node_that_is_known_to_have_no_gpu_is_left_out(world, viewer):
    read = {"observed_at": timezone.now()}
    running(world, None, "unread", gpu_count=0)
    running(world, None, "unloaded", **read)
    running(world, None, "login", gpu_count=0, **read)
    running(world, UNLISTED, "unlisted")
    bring(world, FIRST)
    assert states(viewer) == dict.fromkeys(["unread", "unloaded", "unlisted"], "unknown")
    pages = {node.name: viewer.get(f"/nodes/{node.pk}/").text for node in Asset.objects.all()}
    assert {name for name in pages if "<h2>Security bulletins" in pages[name]} == {*states(viewer)}


def test_a_revision_replaces_an_older_one_and_never_a_newer(world, viewer):
    running(world, FIXED, "gpu1")
    bring(world, FIRST)
    assert bring(world, REVISED, dry_run=True)[0].changes == [
        "~ Bulletin 1: revision 1.0.0 → 2.0.0"
    ]
    assert states(viewer) == {"gpu1": "fixed"}
    bring(world, REVISED)

    dated_later = bulletin("1", {A: (7.8, [FIXED])}, "1.1.0", RELEASED + timedelta(days=9))
    outcomes = [each.outcome for each in bring(world, FIRST, REVISED, dated_later)]
    assert outcomes == ["duplicate", "duplicate", "outdated"]
    (row,) = viewer.read("exposures/")["results"]
    assert (row["revision"], row["open_cves"], row["fixed_in"]) == ("2.0.0", [B], NEWER)

    # One that no longer lists the branch takes away what the earlier ones said of it.
    bring(world, bulletin("1", {A: (7.8, ["570.195.03"])}, "3.0.0"))
    assert states(viewer) == {"gpu1": "unknown"}


def test_a_bulletin_counts_only_where_its_importer_operates(world, viewer):
    east = clusters.create(Actor.shell(), "east")
    local = world.person("local", Role.OPERATOR, cluster=east)
    running(world, FIXED, "gpu1")
    running(world, FIXED, "east1", east)

    bring(world, FIRST)
    bring(world, REVISED, actor=local, cluster=east)
    assert states(viewer) == {"gpu1": "fixed", "east1": "exposed"}
    assert bring(world, REVISED, cluster=east)[0].outcome == "stored"
    assert states(viewer) == {"gpu1": "exposed", "east1": "exposed"}


def test_withdrawing_a_revision_brings_back_the_one_before(world, viewer):
    running(world, FIXED, "gpu1")
    (revised,), (first,) = bring(world, REVISED), bring(world, FIRST)
    revised, first = (Import.objects.get(pk=each.import_id) for each in (revised, first))
    with pytest.raises(Forbidden):
        withdrawals.withdraw(world.person("local", Role.OPERATOR, cluster=world.cluster), revised)
    assert states(viewer) == {"gpu1": "exposed"}

    withdrawals.withdraw(world.operator, revised)
    assert states(viewer) == {"gpu1": "fixed"}
    withdrawals.withdraw(world.operator, first)
    assert states(viewer) == {}
    assert "nothing is known of exposure" in viewer.get("/exposures/").text


def test_a_retired_node_does_not_count(world, viewer):
    running(world, OLD, "gpu1")
    bring(world, FIRST)
    Asset.objects.update(retired_at=timezone.now())
    notices.sweep()
    assert states(viewer) == states(viewer, node="gpu1") == {}
    assert not Notice.objects.exists()
    assert not AttentionList(world.operator, "exposure")


def test_a_made_up_bulletin_says_so_and_is_not_for_real_nodes(world, viewer):
    running(world, OLD, "real")
    running(world, OLD, "simulated", transport="simulated")
    bring(world, document("DEMO", {A: (7.8, [FIXED])}, RELEASED))
    assert states(viewer) == {"simulated": "exposed"}
    assert "DEMO Made up" in words(viewer.get("/exposures/"))


def test_a_folder_may_hold_other_products_bulletins_and_their_companions(world, signed_in, viewer):
    running(world, OLD, "gpu1")
    other = bulletin("2", {})
    other["document"]["title"] = "Made-up bulletin on a container"
    files = {"1/1.json": json.dumps(FIRST), "2/2.json": json.dumps(other), "notes.txt": "Hello"}
    files |= {"1/1.json.sha256": "ab12", f"1/{A}.json": '{"dataType": "CVE"}', "README.md": "# Hi"}

    def refused(*names):
        given = [(name, files[name].encode) for name in names]
        return [x.name for x in import_files(world.operator, world.cluster, given) if x.problems]

    assert refused("README.md") == ["README.md"]
    assert refused(*files) == ["notes.txt"]
    assert [row["bulletin"] for row in viewer.read("exposures/")["results"]] == ["1"]
    uploads = [SimpleUploadedFile(name, files[name].encode()) for name in ("1/1.json", "README.md")]
    page = signed_in(world.operator).post("/import/", {"file": uploads, "confirm": "yes"})
    assert "Imported 1 file. See what is exposed" in words(page)
    for pk in Report.objects.values_list("pk", flat=True):
        assert "Made-up bulletin" in viewer.get(f"/reports/{pk}/").text


def test_the_totals_and_the_export_show_an_owner_only_their_own(world, signed_in, viewer):
    pool = Pool.objects.create(cluster=world.cluster, name="=big")
    for name, driver in {"ours1": OLD, "ours2": UNLISTED, "theirs": OLD, "spare": NEWER}.items():
        running(world, driver, name, pool=pool)
    allocations.grant(world.admin, world.cluster, world.team, hosts="ours[1-2]")
    allocations.grant(world.admin, world.cluster, world.other_team, hosts="theirs")
    second = bulletin("2", {B: (5.5, [NEWER])})
    second["document"]["title"] = MARKUP
    bring(world, FIRST, second)

    def totals(client, group):
        lines = client.read("exposures/summary/")[f"by_{group}"]
        return {x.get("name", x.get("bulletin")): list(x["nodes"].values()) for x in lines}

    assert totals(viewer, "bulletin") == {"1": [2, 1, 1], "2": [2, 1, 1]}
    assert totals(viewer, "pool") == {"=big": [2, 1, 1]}
    assert totals(viewer, "team") == {"Vision": [1, 1, 0], "Speech": [1, 0, 0], None: [0, 0, 1]}
    owner = signed_in(world.owner)
    assert totals(owner, "team") == {"Vision": [1, 1, 0]}
    page = owner.get("/exposures/").text
    assert not any(each in page for each in ("theirs", "Speech", "Draft the fix", MARKUP))
    export = owner.get("/exposures/export.csv?bulletin=1").content.decode("utf-8-sig")
    assert [",".join(row) for row in csv.reader(export.splitlines())][1:] == [
        f"ours1,main,'=big,Vision,no,{OLD},1,exposed,7.8,{FIXED},{A},{A}",
        f"ours2,main,'=big,Vision,no,{UNLISTED},1,unknown,7.8,,{A},",
    ]


def test_the_history_runs_from_the_release_and_follows_each_driver(world, viewer):
    def day(number):
        world.clock.move_to(RELEASED + timedelta(days=number, hours=12))

    day(-5)
    for name in ("gpu1", "gpu2", "gpu3"):
        running(world, OLD, name)
    for number, name, driver in [(2, "gpu1", FIXED), (4, "gpu2", FIXED), (6, "gpu1", OLD)]:
        day(number)
        running(world, driver, name)
    day(20)
    running(world, OLD, "gpu4")
    bring(world, FIRST)

    history = viewer.read("exposures/summary/")["history"]
    assert history[0]["start"] == "2020-01-01T00:00:00Z"
    assert [each["most_exposed"] for each in history] == [3, 3, 3, 2, 2, 1, *[2] * 14, 3]


def told():
    before = set(Notice.objects.values_list("pk", flat=True))
    notices.sweep()
    notices.sweep()
    return [(x.subject, sorted(x.nodes)) for x in Notice.objects.exclude(pk__in=before)]


def test_each_new_exposure_makes_one_notice_and_waits_for_an_operator(world):
    def waiting(actor=world.operator):
        return [entry.item.sentence for entry in AttentionList(actor, "exposure")[:]]

    running(world, OLD, "gpu1")
    running(world, FIXED, "gpu2")
    assert told() == waiting() == []
    bring(world, FIRST, bulletin("2", {A: (7.8, [FIXED])}, released=RELEASED + timedelta(1)))
    assert told() == [("1 node in main newly exposed to bulletins 2, 1", ["gpu1"])]
    assert waiting() == ["1 node in main is exposed to security bulletins 2, 1."]
    assert waiting(world.viewer) == waiting(world.owner) == []

    bring(world, REVISED)
    assert told() == [("2 nodes in main newly exposed to bulletin 1", ["gpu1", "gpu2"])]
    running(world, FIXED, "gpu1")
    assert told() == []
    running(world, NEWER, "gpu1")
    running(world, NEWER, "gpu2")
    assert told() == waiting() == []

    world.clock.move_to(timezone.now() + timedelta(hours=1))
    running(world, FIXED, "gpu2")
    assert told() == [("1 node in main newly exposed to bulletin 1", ["gpu2"])]
    assert f"{B}\n\nExposed: gpu2" in Notice.objects.first().body


def test_a_rollout_to_an_exposed_driver_makes_a_notice_an_hour(world):
    bring(world, FIRST)
    running(world, OLD, "gpu1")
    assert len(told()) == 1
    for name in ("gpu2", "gpu3"):
        running(world, OLD, name)
        assert told() == []

    world.clock.move_to(timezone.now() + timedelta(hours=1))
    assert told() == [("2 nodes in main newly exposed to bulletin 1", ["gpu2", "gpu3"])]


def test_a_driver_that_was_unloaded_for_a_while_is_no_new_exposure(world):
    running(world, OLD, "gpu1")
    bring(world, FIRST)
    assert len(told()) == 1
    for driver in (NONE, OLD):
        world.clock.move_to(timezone.now() + timedelta(hours=1))
        running(world, driver, "gpu1")
        assert told() == []


def test_more_nodes_and_bulletins_take_no_more_queries(world, signed_in):
    client = signed_in(world.operator)
    pages = ["/exposures/", "/exposures/export.csv", "/api/v1/exposures/", "/api/v1/attention/"]

    def queries():
        with CaptureQueriesContext(connection) as made:
            assert {client.get(each).status_code for each in pages} == {200}
            notices.sweep()
        return len(made)

    running(world, OLD, "first")
    bring(world, FIRST)
    queries()
    few = queries()
    nodes = Asset.objects.bulk_create(Asset(cluster=world.cluster, name=n) for n in range(100))
    Version.objects.bulk_create(
        Version(asset=node, component="driver", running=f"580.{n % 9}.1")
        for n, node in enumerate(nodes)
    )
    bring(world, *(bulletin(f"{n}", {B: (5.5, [NEWER])}) for n in range(2, 6)))
    notices.sweep()
    assert queries() == few
    assert client.read("exposures/")["count"] == 101 * 5


def test_the_bulletins_are_read_again_only_when_they_have_changed(world, viewer, monkeypatch):
    node = running(world, FIXED, "gpu1")
    bring(world, FIRST)
    assert "1 bulletin Fixed" in words(viewer.get(f"/nodes/{node.pk}/"))
    with monkeypatch.context() as patch:
        patch.setattr(Bulletin, "model_validate", None)
        running(world, OLD, "gpu1")
        assert f"Fixed in {FIXED}. Exposed" in words(viewer.get(f"/nodes/{node.pk}/"))
        assert len(told()) == 1

    bring(world, REVISED)
    assert f"Fixed in {NEWER}. Exposed" in words(viewer.get(f"/nodes/{node.pk}/"))
