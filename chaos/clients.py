"""WebSocket clients that do as the pages do: after any break, come back with the cursor."""

import asyncio
import json
import threading
from collections.abc import Container, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException


@dataclass
class Client:
    key: str
    change: int
    host: str | None
    # All that came, in the order in which it came.
    entries: list[dict[str, Any]] = field(default_factory=list)
    listening: Future[None] | None = None

    @property
    def cursor(self) -> int:
        return int(self.entries[-1]["sequence"]) if self.entries else 0

    def leave(self) -> None:
        if self.listening:
            self.listening.cancel()
            self.listening = None


class Clients:
    def __init__(self, port: int, token: str) -> None:
        self.by_key: dict[str, Client] = {}
        self.connections = 0
        self._address = f"ws://127.0.0.1:{port}/ws/streams"
        self._headers = {"Authorization": f"Bearer {token}"}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def follow(self, key: str, change: int, host: str | None = None) -> None:
        if key not in self.by_key:
            self.by_key[key] = Client(key, change, host)
            self._join(self.by_key[key])

    def settle(self, live: Container[int], heads: Mapping[str, int]) -> None:
        """Those who have read all of an ended change leave, and come back if its stream grows.

        It does grow: its history goes on, as when someone drafts a search for its cause.
        """
        for client in self.by_key.values():
            if client.change not in live and client.cursor >= heads.get(client.key, 0):
                client.leave()
            elif not client.listening:
                self._join(client)

    def listening(self) -> list[Client]:
        return [each for each in self.by_key.values() if each.listening]

    def _join(self, client: Client) -> None:
        client.listening = asyncio.run_coroutine_threadsafe(self._listen(client), self._loop)

    async def _listen(self, client: Client) -> None:
        while True:
            url = f"{self._address}/{client.key}/?cursor={client.cursor}"
            with suppress(OSError, WebSocketException):
                async with connect(url, additional_headers=self._headers, proxy=None) as socket:
                    self.connections += 1
                    async for frame in socket:
                        client.entries += json.loads(frame)["entries"]
            await asyncio.sleep(1)
