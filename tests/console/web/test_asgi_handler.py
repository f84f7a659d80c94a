"""The handler that `serve` runs. Django's test client does not pass through it."""

import threading

import pytest
from asgiref.sync import async_to_sync
from asgiref.testing import ApplicationCommunicator
from django.core.signals import request_finished, request_started

from seatrial.console.asgi_handler import Handler


@async_to_sync
async def get(handler, path):
    scope = {"type": "http", "method": "GET", "path": path, "headers": [(b"host", b"localhost")]}
    server = ApplicationCommunicator(handler, scope)
    await server.send_input({"type": "http.request"})
    start, *parts = [await server.receive_output(60) for _ in range(2)]
    while parts[-1].get("more_body"):
        parts.append(await server.receive_output(60))
    return start | {"body": b"".join(part.get("body", b"") for part in parts)}


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("path", ["/healthz", "/static/logo.svg"])
def test_a_request_begins_and_ends_on_one_pooled_thread(path):
    threads = []

    def note(**_):
        threads.append(threading.current_thread())

    request_started.connect(note)
    request_finished.connect(note)
    response = get(Handler(), path)

    assert response["status"] == 200
    assert len(response["body"]) == int(dict(response["headers"])[b"Content-Length"]) > 0
    began_on, ended_on = threads
    assert began_on is ended_on
    assert began_on.name.startswith("request")
