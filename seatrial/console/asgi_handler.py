"""The ASGI handler and database connection pool of the web process."""

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from asgiref.sync import sync_to_async
from django.core import signals
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.db import connection
from django.http import FileResponse, HttpResponseBase, StreamingHttpResponse

# For all the processes of one `serve`. Requests beyond this many at once wait their turn.
MAX_CONNECTIONS = 32
# A process cannot borrow another's, and with fewer a few slow imports would stall all its pages.
_MIN_CONNECTIONS_EACH = 8
# More than there are connections, so that static files need not wait with them.
_MAX_THREADS = 2 * MAX_CONNECTIONS


class Handler(ASGIHandler):
    """Every view is synchronous, so a request goes to a pooled thread once, and stays there.

    Django's own handler starts a thread for each request, and goes back to the event loop between
    any two layers that could run on it.
    """

    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        threads = ThreadPoolExecutor(_MAX_THREADS, "request")
        self._in_thread = sync_to_async(self._respond, thread_sensitive=False, executor=threads)

    async def handle(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            body = await self.read_body(receive)
        except RequestAborted:
            return
        with body:
            await self.send_response(await self._in_thread(scope, body), send)

    def _respond(self, scope: Any, body: IO[bytes]) -> HttpResponseBase:
        """Ends with the database connection given back, however slowly the client then reads."""
        signals.request_started.send(sender=type(self), scope=scope)
        request, refusal = self.create_request(scope, body)
        response = self.get_response(request) if request else refusal
        assert response is not None
        try:
            if isinstance(response, FileResponse):
                response.block_size = self.chunk_size
            if isinstance(response, StreamingHttpResponse):
                response.streaming_content = _one_by_one(list(response))
        finally:
            response.close()
        return response


async def _one_by_one(parts: list[bytes]) -> AsyncIterator[bytes]:
    for part in parts:
        yield part


def pool_connections(processes: int) -> None:
    """Turns on connection pooling, on PostgreSQL, for each of so many processes.

    Each request would otherwise start a PostgreSQL process of its own. Do not call this in a
    process that runs workers, whose threads never return their connections.
    """
    # No forked process may share the one that is open.
    connection.close()
    if connection.vendor == "postgresql":
        connection.settings_dict["CONN_HEALTH_CHECKS"] = True
        options = connection.settings_dict["OPTIONS"]
        # Compiling a page's query takes far longer than running it.
        options.setdefault("options", "-c jit=off")
        most = max(MAX_CONNECTIONS // processes, _MIN_CONNECTIONS_EACH)
        options.setdefault("pool", {"min_size": 1, "max_size": most})
