"""Sends one stream over a WebSocket: each entry after the client's cursor, once, in order."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Any, TypeVar
from urllib.parse import parse_qs

from asgiref.sync import sync_to_async
from channels.exceptions import StopConsumer
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings
from django.contrib.auth import get_user
from django.db import Error, connection
from django.http import HttpRequest

from seatrial.console.sockets import limits
from seatrial.console.stream_access import may_read
from seatrial.core import streams
from seatrial.core.actors import Actor
from seatrial.core.middleware.rate_limits import network_of
from seatrial.core.models import User
from seatrial.core.services import tokens
from seatrial.core.text import is_number

POLL_SECONDS = 3.0
# Entries that arrive within this time share a frame.
BATCH_SECONDS = 0.05
RIGHTS_WITHDRAWN = 4403

Result = TypeVar("Result")
Send = Callable[[Any], Awaitable[None]]


async def _run_query(function: Callable[..., Result], *arguments: object) -> Result:
    """Runs it on the sockets' shared DB connection. `database_sync_to_async` would reconnect."""

    def ask() -> Result:
        try:
            return function(*arguments)
        except Error:
            connection.close()
            raise

    return await sync_to_async(ask)()


def _while_open(send: Send) -> Send:
    """Drops whatever is sent once either side has closed the socket.

    The consumer hears of a close only after the server has, so it cannot help sending too late.
    """
    is_open = True

    async def send_if_open(message: dict[str, Any]) -> None:
        nonlocal is_open
        if not is_open:
            return
        is_open = message["type"] != "websocket.close"
        try:
            await send(message)
        # ASGI prescribes the first. uvicorn raises the second if it gave up on the client itself.
        except (OSError, RuntimeError):
            is_open = False

    return send_if_open


class StreamConsumer(AsyncJsonWebsocketConsumer):
    pump: asyncio.Task[None] | None = None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        self.counted_as: list[str] = []
        # Not in `disconnect`, which a socket that ends in an error never reaches.
        with ExitStack() as self.places:
            await super().__call__(scope, receive, _while_open(send))

    async def connect(self) -> None:
        self.key: str = self.scope["url_route"]["kwargs"]["key"]
        cursor = parse_qs(self.scope["query_string"].decode("latin-1")).get("cursor", ["0"])[0]
        address = (self.scope.get("client") or [""])[0]
        try:
            # Limit by address first, so that an unauthenticated flood never reaches the database.
            self.count_against_limit(f"address/{network_of(address)}", limits.OPEN_PER_ADDRESS)
            if not (is_number(cursor, max_digits=18) and (reader := await _run_query(self.reader))):
                await self.close()
                return
            # Tokens and browsers count separately, so that a runaway script does not block its
            # owner's pages.
            self.count_against_limit(f"{reader.via}/{reader.name}", limits.OPEN_PER_PERSON)
        except limits.TooMany as refusal:
            await self.refuse(str(refusal))
            return
        self.grew = asyncio.Event()
        await self.channel_layer.group_add(self.key, self.channel_name)
        await self.accept()
        self.pump = asyncio.create_task(self.send_from(int(cursor)))
        self.places.callback(self.pump.cancel)

    def count_against_limit(self, whose: str, most: int) -> None:
        self.places.enter_context(limits.held_open(whose, most))
        self.counted_as.append(whose)

    async def refuse(self, problem: str) -> None:
        """Answers the handshake with 429."""
        headers = [(b"content-type", b"text/plain")]
        response: list[Any] = [
            {"type": "websocket.http.response.start", "status": 429, "headers": headers},
            {"type": "websocket.http.response.body", "body": problem.encode()},
        ]
        for message in response:
            await self.base_send(message)

    async def disconnect(self, code: int) -> None:
        if self.pump:
            self.pump.cancel()
            await self.channel_layer.group_discard(self.key, self.channel_name)

    async def dispatch(self, message: dict[str, Any]) -> None:
        # The stock dispatch changes thread for every message, to tidy database connections.
        if message["type"] == "stream.grew":
            self.grew.set()
        elif message["type"] == "websocket.receive":
            await self.count_message()
        else:
            await super().dispatch(message)

    async def count_message(self) -> None:
        """The protocol has no client messages, so each is only counted against the rate limit."""
        try:
            for whose in self.counted_as:
                limits.count_message(whose)
        except limits.TooMany as refusal:
            await self.disconnect(limits.TOO_MANY)
            await self.close(limits.TOO_MANY, str(refusal))
            raise StopConsumer from None

    async def send_from(self, cursor: int) -> None:
        # At random, or sockets that opened together would always check their rights together.
        code, check_at = 1011, time.monotonic() + random.uniform(0, POLL_SECONDS)
        try:
            while True:
                if time.monotonic() >= check_at:
                    if not await _run_query(self.reader):
                        code = RIGHTS_WITHDRAWN
                        return
                    check_at = time.monotonic() + POLL_SECONDS
                self.grew.clear()
                if entries := await _run_query(streams.read, self.key, cursor):
                    await self.send_json({"entries": entries})
                    cursor = entries[-1]["sequence"]
                if len(entries) < streams.BATCH:
                    await asyncio.sleep(BATCH_SECONDS)
                    # It wakes for the check, so that new entries seldom have to wait for one.
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self.grew.wait(), check_at - time.monotonic())
        finally:
            # Whatever went wrong, a closed socket makes the client come back with its cursor.
            if not (self.pump and self.pump.cancelling()):
                await self.close(code)

    def reader(self) -> Actor | None:
        """The actor, while they may read the stream."""
        actor = self.actor()
        return actor if actor and may_read(actor, self.key) else None

    def actor(self) -> Actor | None:
        """Worked out afresh each time, so that signing out or losing a role ends the stream."""
        headers = {name: value.decode("latin-1") for name, value in self.scope["headers"]}
        scheme, _, secret = headers.get(b"authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return tokens.authenticate(secret.strip())
        # A browser sends its cookie to us from any site's page.
        schemes = ["https"] if settings.HTTPS else ["http", "https"]
        ours = [f"{scheme}://{headers.get(b'host')}" for scheme in schemes]
        if b"origin" in headers and headers[b"origin"] not in ours:
            return None
        request = HttpRequest()
        session_key = self.scope["cookies"].get(settings.SESSION_COOKIE_NAME)
        request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
        user = get_user(request)
        return Actor.of(user) if isinstance(user, User) else None
