import asyncio
from contextlib import AsyncExitStack
from unittest.mock import Mock

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.test import Client
from uvicorn.server import ServerState
from websockets.client import ClientProtocol
from websockets.uri import parse_uri

from seatrial.console import server
from seatrial.console.asgi import application
from seatrial.console.sockets import consumer, limits
from seatrial.core import streams
from seatrial.core.middleware.rate_limits import Counters
from seatrial.core.services import people
from tests.console.web import sockets


@pytest.fixture
def key(world, monkeypatch):
    # No message is sent inside a test's transaction, so these sockets live on polling alone.
    monkeypatch.setattr(consumer, "POLL_SECONDS", 0.05)
    return world.discover("gone").stream


def publish(key, count):
    for _ in range(count):
        streams.publish(key, "log", {"lines": ["a line"]})


def test_a_reconnect_loses_and_repeats_nothing(world, with_token, key):
    client, seen = with_token(world.viewer), []
    publish(key, streams.BATCH + 10)

    async def read_with_interruptions():
        for _ in range(3):
            async with sockets.connect(client, key, seen[-1] if seen else 0) as socket:
                await sync_to_async(publish)(key, 3)
                seen.extend(entry["sequence"] for entry in await socket.next())

    async_to_sync(read_with_interruptions)()

    assert len(seen) > streams.BATCH + 10
    assert seen == list(range(1, len(seen) + 1))


@pytest.mark.parametrize("loss", ["role", "session"])
def test_an_open_socket_closes_when_its_reader_may_no_longer_read(world, signed_in, key, loss):
    client = signed_in(world.viewer)
    lose = {
        "role": lambda: people.revoke_role(world.admin, world.viewer.grants[0]),
        "session": client.logout,
    }[loss]

    async def read():
        async with sockets.connect(client, key) as socket:
            await socket.next()
            await sync_to_async(lose)()
            return await socket.next()

    assert async_to_sync(read)() == consumer.RIGHTS_WITHDRAWN


@pytest.mark.parametrize(
    ("cursor", "origin", "accepted"),
    [
        (0, "http://localhost", True),
        (0, "http://other.example", False),
        (-1, "http://localhost", False),
    ],
)
def test_other_sites_and_bad_cursors_are_refused(world, signed_in, key, cursor, origin, accepted):
    client = signed_in(world.viewer)

    async def opens():
        async with sockets.connect(client, key, cursor, origin=origin) as socket:
            return socket.accepted

    assert async_to_sync(opens)() is accepted


@pytest.fixture
def counting(settings, monkeypatch):
    settings.REQUESTS_PER_MINUTE = 6000
    monkeypatch.setattr(limits, "_counters", Counters(None))


@async_to_sync
async def open_together(key, *callers):
    """What each client, at its address, is answered while the earlier ones stay open."""
    async with AsyncExitStack() as stack:
        opened = [
            await stack.enter_async_context(sockets.connect(client, key, address=address))
            for client, address in callers
        ]
        return [socket.status or socket.accepted for socket in opened]


def test_a_person_has_only_so_many_open(world, signed_in, with_token, key, monkeypatch):
    monkeypatch.setattr(limits, "OPEN_PER_PERSON", 2)
    script, browser = with_token(world.viewer), signed_in(world.viewer)
    callers = [(script, f"127.0.0.{n}") for n in (1, 2, 3)]
    others = [(browser, "127.0.0.1"), (with_token(world.admin), "127.0.0.1")]

    assert open_together(key, *callers, *others) == [True, True, 429, True, True]
    assert open_together(key, *callers[:2]) == [True, True]


def test_an_address_has_only_so_many_open(world, with_token, key, monkeypatch):
    monkeypatch.setattr(limits, "OPEN_PER_ADDRESS", 2)
    clients = [with_token(each) for each in (world.viewer, world.admin, world.operator)]
    one_host = zip(clients, ["2001:db8::1", "2001:db8::2", "2001:db8::3"], strict=True)

    assert open_together(key, *one_host, (clients[2], "127.0.0.1")) == [True, True, 429, True]


def test_an_address_opens_them_only_so_fast(key, counting, monkeypatch):
    monkeypatch.setattr(limits, "OPENINGS_PER_MINUTE", 2)

    answers = [open_together(key, (Client(), "127.0.0.1")) for _ in range(3)]

    assert answers == [[False], [False], [429]]


def test_a_client_that_sends_too_fast_is_closed(world, with_token, key, counting):
    client = with_token(world.viewer)

    async def chatter():
        async with sockets.connect(client, key) as socket:
            await socket.next()
            for _ in range(limits.MESSAGES_PER_MINUTE + 1):
                await socket.say("hello")
            return await socket.next()

    assert async_to_sync(chatter)() == limits.TOO_MANY


@pytest.mark.parametrize("refusal", [OSError, RuntimeError])
def test_nothing_more_is_sent_to_a_socket_that_has_closed(
    world, with_token, key, refusal, monkeypatch
):
    """The server knows that the client has gone, and the consumer has yet to hear."""
    scope, sent = sockets.scope(with_token(world.viewer), key), []
    send_from, pumps = consumer.StreamConsumer.send_from, []

    async def noted(self, cursor):
        pumps.append(asyncio.current_task())
        await send_from(self, cursor)

    monkeypatch.setattr(consumer.StreamConsumer, "send_from", noted)

    async def serve():
        inbox = asyncio.Queue()
        inbox.put_nowait({"type": "websocket.connect"})

        async def send(message):
            sent.append(message["type"])
            if message["type"] != "websocket.accept":
                inbox.put_nowait({"type": "websocket.disconnect", "code": 1006})
                raise refusal

        await application(scope, inbox.get, send)
        return await asyncio.gather(*pumps, return_exceptions=True)

    [ending] = async_to_sync(serve)()

    assert sent == ["websocket.accept", "websocket.send"]
    assert not isinstance(ending, Exception)


@pytest.mark.parametrize("frame", ["ping", "pong", "continuation"])
def test_so_is_one_that_sends_frames_which_are_no_messages(counting, frame):
    async def accept(scope, receive, send):
        await receive()
        await send({"type": "websocket.accept"})
        await receive()

    async def chatter():
        config, wire = server.configure(), Mock(asyncio.Transport)
        config.loaded_app = accept
        client = ClientProtocol(parse_uri("ws://localhost/"))
        wire.get_extra_info.return_value, wire.write = None, client.receive_data
        wire.is_closing.return_value = False
        served = config.ws_protocol_class(config=config, server_state=ServerState(), app_state={})
        served.connection_made(wire)
        client.send_request(client.connect())
        served.data_received(b"".join(client.data_to_send()))
        await asyncio.sleep(0)
        client.send_text(b"", fin=False)
        closed_with, last = [], {"fin": False} if frame == "continuation" else {}
        for _ in range(limits.FRAMES_PER_MINUTE + 1):
            getattr(client, f"send_{frame}")(b"", **last)
            served.data_received(b"".join(client.data_to_send()))
            closed_with.append(client.close_rcvd and client.close_rcvd.code)
        served.connection_lost(None)
        await asyncio.gather(*served.tasks)
        return closed_with, wire.abort.called

    closed_with, dropped = async_to_sync(chatter)()

    assert (closed_with, dropped) == ([None] * limits.FRAMES_PER_MINUTE + [limits.TOO_MANY], True)
