"""`seatrial serve`, and how commands treat the data directory."""

import signal
import socket
from contextlib import suppress

import httpx
import psutil
import pytest
import redis

from seatrial.console import server
from tests.rigs.console import EMBEDDED_AND_PRODUCTION, Console, eventually

pytestmark = pytest.mark.slow


def only_error(done):
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    return line


@EMBEDDED_AND_PRODUCTION
def test_a_new_console_serves_until_it_is_told_to_stop(tmp_path, services):
    with Console(tmp_path / "data", services=services).serve() as console:
        assert console.setup_url.startswith(f"{console.url}/setup/?key=")
        assert httpx.get(f"{console.url}/healthz", trust_env=False, timeout=120).status_code == 200
        console.cli("user", "add", "ada", "--role", "admin", "--no-password")
        assert console.server.stop() == 0

        assert "holds a real console" in only_error(console.cli("demo", "--auto", check=False))
        assert not (console.data_dir / "demo.json").exists()


@pytest.mark.postgresql
def test_the_web_processes_end_together(tmp_path):
    with Console(tmp_path / "data", services=True) as console:

        def serve():
            first = console.spawn("serve", "--port", 0)
            url = first.wait_for(r"is at (http://\S+)\n")[1]
            [second] = psutil.Process(first.popen.pid).children()
            return first, second, url

        first, second, url = serve()
        first.popen.send_signal(signal.SIGSTOP)
        assert httpx.get(f"{url}/healthz", trust_env=False, timeout=120).status_code == 200
        first.stop(signal.SIGKILL)
        eventually(lambda: not listens(url), "the port to be free")

        first, second, url = serve()
        second.kill()
        assert first.popen.wait(120) == 1
        assert "One of the web processes ended, so all have stopped: Killed." in first.stderr

        # Ctrl-C again does not wait for one that is stuck, as it may be in a long request.
        first, second, url = serve()
        second.suspend()
        try:
            eventually(
                lambda: first.popen.send_signal(signal.SIGINT) or first.popen.poll() is not None,
                "Ctrl-C to end it",
            )
        finally:
            with suppress(psutil.NoSuchProcess):
                second.resume()
        eventually(lambda: not listens(url), "the port to be free")


@pytest.mark.postgresql
def test_beat_sweeps_and_gives_signs_of_life_without_the_database(tmp_path):
    with Console(tmp_path / "data", services=True) as console:
        console.env["DATABASE_URL"] += "_which_is_not_there"
        beat, url = console.spawn("beat"), console.env["REDIS_URL"]
        with redis.Redis.from_url(url) as broker:
            eventually(lambda: broker.keys(f"*:heartbeat:beat:{beat.popen.pid}:*"), "its sign")
            assert b"seatrial.sweep" in broker.lindex("celery", 0)


def listens(url):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", httpx.URL(url).port)) == 0


def test_an_embedded_console_has_one_process(tmp_path):
    refused = Console(tmp_path / "data").cli("serve", "--processes", 2, check=False)

    assert "More than one process needs REDIS_URL" in only_error(refused)


def test_a_data_directory_that_is_a_file_is_refused(tmp_path):
    notes = tmp_path / "notes"
    notes.write_text("Mine")

    refused = Console(notes).cli("token", "ada", check=False)

    assert "It is not a directory" in only_error(refused)
    assert notes.read_text() == "Mine"


def test_a_damaged_database_is_reported_and_left_alone(data_dir):
    database = data_dir / "seatrial.sqlite3"
    database.write_text("not a database " * 100)

    refused = Console(data_dir).cli("token", "ada", check=False)

    assert only_error(refused) == "Error: The database cannot be used: file is not a database"
    assert database.read_text() == "not a database " * 100


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "nonsense"),
        ("SEATRIAL_TIME_ZONE", "Mars/Olympus"),
        ("SEATRIAL_LOG_LEVEL", "loud"),
    ],
)
def test_a_wrong_setting_is_one_line(tmp_path, name, value):
    refused = Console(tmp_path / "data", {name: value}).cli("token", "ada", check=False)

    assert "A setting in the environment is wrong" in only_error(refused)


def test_connections_send_without_waiting_for_acknowledgements():
    with (
        server.listen("127.0.0.1", 0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
