"""The handler that `serve` runs. Django's test client does not pass through it."""

import math
import threading
from unittest.mock import Mock

import pytest
from asgiref.sync import async_to_sync
from asgiref.testing import ApplicationCommunicator
from django.core.signals import request_finished, request_started
from django.http import FileResponse

from seatrial.console import asgi_handler
from seatrial.console.asgi_handler import Handler


@async_to_sync
async def get(handler, path):
    scope = {"type": "http", "method": "GET", "path": path, "headers": [(b"host", b"localhost")]}
    server = ApplicationCommunicator(handler, scope)
    await server.send_input({"type": "http.request"})
    start, *parts = [await server.receive_output(60) for _ in range(2)]
    while parts[-1].get("more_body"):
        parts.append(await server.receive_output(60))
    bodies = [part["body"] for part in parts if part.get("body")]
    return start | {"body": b"".join(bodies), "parts": len(bodies)}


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


@pytest.mark.django_db(transaction=True)
def test_a_file_is_sent_in_large_parts():
    response = get(Handler(), "/static/vendor/htmx/htmx.min.js")

    assert response["parts"] == math.ceil(len(response["body"]) / Handler.chunk_size)
    assert len(response["body"]) > FileResponse.block_size


@pytest.mark.parametrize(("processes", "each"), [(1, 32), (2, 16), (8, 8)])
def test_more_processes_leave_each_enough_connections(monkeypatch, processes, each):
    database = Mock(vendor="postgresql", settings_dict={"OPTIONS": {}})
    monkeypatch.setattr(asgi_handler, "connection", database)

    asgi_handler.pool_connections(processes)

    assert database.settings_dict["OPTIONS"]["pool"]["max_size"] == each
