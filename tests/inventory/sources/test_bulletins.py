"""Fetching bulletins from a server on loopback."""

from datetime import UTC, datetime

import pytest

from seatrial.core.errors import Forbidden, Invalid
from seatrial.core.models import Role
from seatrial.inventory.bulletins.in_force import Bulletins
from seatrial.inventory.models import Asset, Import, ImportStep
from seatrial.inventory.services import sources, withdrawals
from tests.inventory.bulletins import A, bulletin
from tests.inventory.formats import SAMPLES
from tests.rigs.https import Fake

FLAWS = {A: (7.8, ["580.95.05"])}
FILES = {"/all/2025/1/1.json": bulletin("1", FLAWS), "/all/2026/2/2.json": bulletin("2", FLAWS)}
HEADINGS = "CVE;Bulletin;Affected Product\n"
LAYOUTS = {
    "index": {"/all/index.txt": b"2025/1/1.json\r\n2026/2/2.json\n../3.json\n/4.json\n"},
    "NVIDIA's": {
        "/all/2025/CVE_index.csv": f"{HEADINGS}{A};1;Tesla\n{A};1;Tesla\n{A};9;Switch\n".encode(),
        "/all/2026/CVE_index.csv": f"{HEADINGS}{A};2;Tesla\n".encode(),
    },
    "listing": {
        "/all/": b'<a href="../">Up</a><a href="2025/"></a><a href="2026/"></a><a href="/5.json">',
        "/all/2025/": b'<a href="1/">',
        "/all/2026/": b'<a href="2/">',
        "/all/2025/1/": f'<a href="1.json"><a href="1.json.sha256"><a href="{A}.json">'.encode(),
        "/all/2026/2/": b'<a href="2.json">',
    },
}


class Site(Fake):
    authorization = None

    def answer(self, path, query):
        return (200, self.files[path]) if path in self.files else (404, {})


@pytest.fixture
def site(world, certificate, configure):
    world.clock.move_to(datetime(2026, 6, 1, tzinfo=UTC))
    configure({"credentials.site": {"ca_file": str(certificate), "send_to": ["127.0.0.1"]}})
    with Site(certificate) as server:
        server.files = dict(FILES)
        yield server


def in_force(world):
    found = Bulletins.stored().newest(world.cluster.pk, False)
    return {name: each.revision for name, each in found.items()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_fetches_what_a_folder_lists_and_nothing_else(world, site, add, poll, layout):
    site.files |= LAYOUTS[layout]
    source = poll(add("bulletins", url=f"{site.url}/all", credential="site"))
    assert (source.status, source.summary) == ("current", "2 bulletins, 2 new or revised")
    assert in_force(world) == {"1": "1.0.0", "2": "1.0.0"}
    assert [path for path in site.requests if path.endswith(".json")] == list(FILES)


def test_it_takes_up_a_revision_and_keeps_it(world, site, add, poll):
    path = "/all/2025/1/1.json"
    source = add("bulletins", url=site.url + path, credential="site")
    for served, new, kept in [("1", 1, "1"), ("1", 0, "1"), ("3", 1, "3"), ("2", 0, "3")]:
        site.files[path] = bulletin("1", FLAWS, served)
        assert poll(source).summary == f"1 bulletin, {new} new or revised"
        assert in_force(world) == {"1": kept}

    assert ImportStep.objects.count() == 3  # and not one for each poll

    site.files[path] = bulletin("1", FLAWS, "4")
    poll(source)
    withdrawals.withdraw(world.operator, Import.objects.latest("pk"))
    assert "someone has withdrawn" in poll(source).notes[0]

    site.files = {}
    assert (poll(source).status, in_force(world)) == ("failing", {"1": "3"})
    assert "status 404" in source.error


def test_a_bad_file_is_reported_and_only_bulletins_are_stored(world, site, add, poll):
    site.files |= {
        "/all/index.txt": b"gone.json\ncut.json\nnodes.json\n2025/1/1.json",
        "/all/cut.json": SAMPLES["csaf.json"][:500].encode(),
        "/all/nodes.json": SAMPLES["k8s-nodes.json"].encode(),
    }
    source = poll(add("bulletins", url=f"{site.url}/all/index.txt", credential="site"))
    assert (source.status, in_force(world)) == ("partial", {"1": "1.0.0"})
    for said, cause in zip(source.problems, ("404", "cut off", "not a bulletin"), strict=True):
        assert cause in said
    assert not Asset.objects.exists()


def test_an_empty_folder_or_an_untrusted_certificate_is_a_failure(site, add, poll):
    source = add("bulletins", url=f"{site.url}/empty/", credential="site")
    assert "lists no bulletin in /empty/" in poll(source).error
    source.delete()
    assert "not trusted" in poll(add("bulletins", url=f"{site.url}/all/2025/1/1.json")).error


def test_it_has_no_default_address_and_takes_an_administrator_of_every_cluster(world, site, add):
    with pytest.raises(Invalid, match="url"):
        add("bulletins")
    local = world.person("local", Role.ADMIN, cluster=world.cluster)
    with pytest.raises(Forbidden):
        sources.add(local, world.cluster, "bulletins", settings={"url": site.url})
    assert not site.requests
