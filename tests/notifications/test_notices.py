import hmac
import json
import socket
from datetime import timedelta
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from aiosmtpd.controller import Controller

from seatrial.changes.services import planning, rollout_controls
from seatrial.core.errors import Invalid
from seatrial.core.services import people
from seatrial.notifications import services
from seatrial.notifications.models import Notice
from tests.world import SLOW

HOUR = timedelta(hours=1)


@pytest.fixture
def hook():
    """A web server that keeps what is posted to it, and answers with its `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.posts.append((self.path, self.headers, body))
            self.send_response(server.status.get(self.path, 204))
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status = [], {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def mailbox(monkeypatch):
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    monkeypatch.setattr(socket, "getfqdn", lambda *_: "localhost")
    box = Mailbox()
    with socket.create_server(("127.0.0.1", 0)) as spare:
        box.port = spare.getsockname()[1]
    controller = Controller(box, hostname="127.0.0.1", port=box.port)
    controller.start()
    yield box
    controller.stop()


def configure(lab, **sections):
    (lab.data_dir / "seatrial.toml").write_text(
        "".join(
            f"[notices.{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in section.items())
            for name, section in sections.items()
        )
    )


def told(team=None):
    return list(Notice.objects.filter(team=team).order_by("pk").values_list("event", flat=True))


def test_each_team_hears_of_its_own_nodes_only(lab):
    lab.fleet("gpu1", team=lab.team)
    lab.fleet("gpu2", team=lab.other_team)

    lab.work(lab.approved("gpu[1-2]"))

    assert told() == ["approval_wanted", "started", "completed"]
    assert told(lab.team) == ["going_down", "started", "back_in_service", "completed"]
    ours = " ".join(Notice.objects.filter(team=lab.team).values_list("body", flat=True))
    assert "gpu1" in ours
    assert "gpu2" not in ours
    assert set(Notice.objects.values_list("state", flat=True)) == {"unaddressed"}


def test_a_unit_without_a_baseline_asks_for_a_decision_each_time(lab):
    change = lab.begun("gpu1", "baselining")
    lab.alter_gpu("gpu1", throttled=True)
    lab.work(change)

    notice = Notice.objects.get(event="decision_wanted")
    assert (notice.team, list(notice.nodes), notice.change_id) == (None, ["gpu1"], change.pk)
    assert "it was throttled" in notice.body
    assert f"by {lab.unit(change).deadline:%Y-%m-%d %H:%M} UTC, it is skipped" in notice.body
    lab.decide(change, "retry")
    lab.work(change)
    assert told().count("decision_wanted") == 2


@pytest.mark.parametrize("called_off", [False, True])
def test_an_inconclusive_unit_asks_unless_the_change_was_called_off(lab, called_off):
    change = lab.begun("gpu1", "verifying")
    lab.alter_gpu("gpu1", throttled=True)
    if called_off:
        rollout_controls.cancel(lab.operator, change)
    lab.work(change)

    asked = Notice.objects.filter(event="decision_wanted", body__contains="gpu1 is inconclusive")
    assert (lab.results(change) == ["undecided"], asked.count()) == (not called_off, 1 - called_off)


def test_a_quarantined_node_is_not_said_to_be_back(lab):
    lab.fleet("gpu1", team=lab.team)
    lab.procedure(rollback=[{"name": "Break", "run": "simctl fail no"}])

    assert lab.work(lab.approved("gpu1", SLOW)) == "failed"
    assert told(lab.team) == ["going_down", "started", "failed"]


def test_a_team_hears_once_that_it_is_off(lab):
    lab.fleet("gpu1", team=lab.team)
    change = lab.approved("gpu1", window=lab.window(HOUR, 9 * HOUR))

    planning.edit(lab.operator, change, change.plan)
    rollout_controls.cancel(lab.operator, change)

    assert told(lab.team) == ["going_down", "called_off"]


def test_a_refused_submission_tells_nobody(lab):
    with pytest.raises(Invalid):
        lab.submitted("gpu1")

    assert told() == []


def test_mail_goes_to_the_people_concerned(lab, mailbox, monkeypatch):
    monkeypatch.setenv("SEATRIAL_URL", "https://console.example/")
    for actor in (lab.operator, lab.approver, lab.owner, lab.viewer):
        people.update_user(lab.admin, actor.user, email=f"{actor.name}@site.example")
    server = {"host": "127.0.0.1", "port": mailbox.port, "security": "none"}
    configure(lab, mail={"kind": "email", "sender": "seatrial@site.example", **server})
    lab.fleet("gpu1", team=lab.team)

    change = lab.approved("gpu1", SLOW, title="Driver\nBcc: spy@site.example")
    lab.work(change)

    got = {(mail["To"].split("@")[0], mail["Subject"].split(":")[0]) for mail in mailbox}
    assert got == {
        (person, f"[Simulated] {event}")
        for person, events in {
            "approver": ["Approval wanted"],
            "operator": ["Started", "Failed", "Rolled back"],
            "owner": ["GPUs go down", "Started", "Back in service", "Rolled back"],
        }.items()
        for event in events
    }
    assert not any(mail["Bcc"] for mail in mailbox)
    assert f"https://console.example/changes/{change.pk}/" in mailbox[0].get_content()


def test_an_email_adds_its_readers_own_time(lab, mailbox):
    server = {"host": "127.0.0.1", "port": mailbox.port, "security": "none"}
    configure(lab, mail={"kind": "email", "sender": "console@example.org", **server})
    people.update_user(lab.admin, lab.approver.user, email="approver@example.org")
    people.choose_time_zone(lab.approver, "Asia/Tokyo")
    lab.fleet("gpu1")
    lab.submitted("gpu1", window={"start": "2999-01-01 22:00", "end": "2999-01-02 06:00"})

    lab.work()

    (mail,) = mailbox
    own = "(Wed 2999-01-02 07:00 JST to Wed 2999-01-02 15:00 JST)"
    assert f"Tue 2999-01-01 22:00 to Wed 2999-01-02 06:00 UTC {own}" in mail.get_content()


def test_a_failing_destination_is_retried_and_the_others_are_not_repeated(lab, hook, monkeypatch):
    monkeypatch.setenv("HOOK_KEY", "shared key")
    monkeypatch.setenv("SLACK_URL", f"{hook.url}/hidden-path")
    configure(
        lab,
        chat={"kind": "slack", "secret_env": "SLACK_URL"},
        robot={"kind": "webhook", "url": f"{hook.url}/robot", "secret_env": "HOOK_KEY"},
        other={"kind": "slack", "secret_env": "SLACK_URL", "team": "Speech"},
    )
    hook.status["/hidden-path"] = 503
    lab.fleet("gpu1")
    lab.submitted("gpu1", title="<!channel>")

    for _ in range(services.MAX_ATTEMPTS + 1):
        lab.work(later=3 * HOUR)
    notice = Notice.objects.get()
    assert (notice.state, notice.error) == ("failed", "chat: It answered 503.")

    hook.status.clear()
    services.retry(lab.operator, notice)
    lab.work()

    assert Notice.objects.get().state == "delivered"
    ((_, headers, body),) = [post for post in hook.posts if post[0] == "/robot"]
    signed = f"{headers['X-Seatrial-Timestamp']}.".encode() + body
    expected = hmac.new(b"shared key", signed, "sha256").hexdigest()
    assert headers["X-Seatrial-Signature"] == f"sha256={expected}"
    assert json.loads(body)["event"] == "approval_wanted"
    assert len(hook.posts) == services.MAX_ATTEMPTS + 2
    assert "&lt;!channel&gt;" in json.loads(hook.posts[-1][2])["text"]


def test_a_slip_in_the_settings_loses_no_notice_and_shows_no_secret(lab, hook, monkeypatch, client):
    monkeypatch.setenv("SLACK_URL", "hidden-path")
    configure(lab, chat={"kind": "slack", "secret_env": "SLACK_URL"}, odd={"kind": "pigeon"})
    lab.fleet("gpu1")
    lab.work(lab.submitted("gpu1"))

    client.force_login(lab.viewer.user)
    page = client.get("/notices/").text
    assert "[notices.odd]" in page
    assert "could not be reached" in page
    assert "hidden-path" not in page

    monkeypatch.setenv("SLACK_URL", hook.url)
    configure(lab, chat={"kind": "slack", "secret_env": "SLACK_URL"})
    lab.work(later=HOUR)
    assert len(hook.posts) == 1
