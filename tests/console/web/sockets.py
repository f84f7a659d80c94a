"""A WebSocket client for the ASGI application, in the test's own process."""

import json
from contextlib import asynccontextmanager

from asgiref.testing import ApplicationCommunicator

from seatrial.console.asgi import application


class Socket:
    def __init__(self, communicator, answer):
        self._communicator, self.status = communicator, answer.get("status")
        self.accepted = answer["type"] == "websocket.accept"

    async def say(self, text):
        await self._communicator.send_input({"type": "websocket.receive", "text": text})

    async def next(self):
        """The next frame's entries, or the code with which the server closed the socket."""
        message = await self._communicator.receive_output(30)
        return json.loads(message["text"])["entries"] if "text" in message else message["code"]


def scope(client, key, cursor=0, address="127.0.0.1", **headers):
    """With the session or the token of a Django test client."""
    headers = {"host": "localhost", "cookie": client.cookies.output(header="", sep=";"), **headers}
    if token := client.defaults.get("HTTP_AUTHORIZATION"):
        headers["authorization"] = token
    return {
        "type": "websocket",
        "client": (address, 50000),
        "path": f"/ws/streams/{key}/",
        "query_string": f"cursor={cursor}".encode(),
        "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
    }


@asynccontextmanager
async def connect(*arguments, **options):
    communicator = ApplicationCommunicator(application, scope(*arguments, **options))
    await communicator.send_input({"type": "websocket.connect"})
    answer = await communicator.receive_output(30)
    try:
        yield Socket(communicator, answer)
    finally:
        await communicator.send_input({"type": "websocket.disconnect", "code": 1000})
        await communicator.wait(30)
