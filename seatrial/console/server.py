"""The web server."""

import gc
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

import uvicorn
from django.urls import get_resolver

from seatrial.console.sockets.protocol import LimitedProtocol
from seatrial.core.errors import Conflict

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def listen(host: str, port: int) -> socket.socket:
    """Binds the port. Call it before anything slow. Port 0 picks a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown address"
        raise Conflict(
            f"Cannot listen on {host} port {port}: {cause}. Choose another with --port."
        ) from None
    # asyncio sets this only on its own sockets. Without it, a body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def configure() -> uvicorn.Config:
    config = uvicorn.Config(
        "seatrial.console.asgi:application",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        ws=LimitedProtocol,
        ws_max_size=64 * 1024,
        timeout_graceful_shutdown=2,
    )
    config.load()
    return config


def serve(listener: socket.socket, on_ready: Callable[[], None], processes: int = 1) -> None:
    """Answer requests until SIGTERM or SIGINT.

    With several processes, this one forks the others. When any of them ends they all do, so that
    whatever supervises this one starts them again.
    """
    server = uvicorn.Server(configure())
    # uvicorn raises the signal again once it has stopped, which would skip the caller's clean-up.
    before = {each: signal.signal(each, server.handle_exit) for each in _STOP_SIGNALS}
    others = _fork(server, listener, processes - 1) if processes > 1 else []
    try:
        on_ready()
        server.run([listener])
    finally:
        if others:
            _stop(others)
        for each, handler in before.items():
            signal.signal(each, handler)
    if status := next((other.exitcode for other in others if other.exitcode), None):
        cause = signal.strsignal(-status) if status < 0 else f"Exit status {status}"
        raise Conflict(f"One of the web processes ended, so all have stopped: {cause}.")


def _fork(server: uvicorn.Server, listener: socket.socket, count: int) -> list[BaseProcess]:
    # The processes share what is loaded by now, as long as the collector does not write to it.
    get_resolver().reverse_dict  # noqa: B018
    gc.freeze()

    def run() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        # At once, if that one was killed: its successor needs the port.
        _when_one_ends([parent], lambda: os._exit(1))
        server.run([listener])

    fork = multiprocessing.get_context("fork")
    others: list[BaseProcess] = [fork.Process(target=run, name="web") for _ in range(count)]
    for other in others:
        other.start()
    _when_one_ends(others, lambda: setattr(server, "should_exit", True))
    return others


def _stop(others: list[BaseProcess]) -> None:
    """Waits for their requests to end. One more signal ends this process, and so them, at once."""
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_DFL)
    for other in others:
        other.terminate()
    for other in others:
        other.join()


def _when_one_ends(processes: list[BaseProcess], then: Callable[[], object]) -> None:
    def watch() -> None:
        wait([each.sentinel for each in processes])
        then()

    threading.Thread(target=watch, name="processes", daemon=True).start()
