"""How every endpoint reads JSON, pages a list and reports an error."""

import io
import json
from collections.abc import Iterator
from typing import IO, Any

from rest_framework import pagination, parsers, views
from rest_framework.exceptions import ParseError
from rest_framework.renderers import JSONRenderer
from rest_framework.response import Response

from seatrial.core.errors import Refused


class Pagination(pagination.LimitOffsetPagination):
    default_limit = 50
    max_limit = 1000


class JsonParser(parsers.JSONParser):
    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None
    ) -> Any:
        content = stream.read()
        try:
            data = super().parse(io.BytesIO(content), media_type, parser_context)
            # In UTF-8, only an escape can make a NUL or a surrogate. Looking for them is slow.
            if parser_context["encoding"] == "utf-8" and rb"\u" not in content:
                return data
            written = json.dumps(data, ensure_ascii=False).encode()
        except RecursionError:
            raise ParseError("The JSON is nested too deeply.") from None
        except UnicodeEncodeError:
            # It could be neither stored nor quoted in an error.
            raise ParseError("The JSON holds half of a surrogate pair.") from None
        if rb"\u0000" in written.replace(rb"\\", b""):
            raise ParseError("Null characters are not allowed.")
        return data


def explain(error: Exception, context: dict[str, Any]) -> Response | None:
    """Every error is `{"detail": one string, "problems": [each cause]}`."""
    if isinstance(error, Refused):
        response, problems = Response(status=error.status), error.problems
    elif found := views.exception_handler(error, context):
        response, problems = found, list(_sentences(found.data))
    else:
        return None
    # Also where what was asked for is not JSON, such as the schema.
    context["request"].accepted_renderer = JSONRenderer()
    context["request"].accepted_media_type = JSONRenderer.media_type
    response.data = {"detail": " ".join(problems), "problems": problems}
    return response


def _sentences(detail: object, place: str = "") -> Iterator[str]:
    if isinstance(detail, dict):
        for name, inner in detail.items():
            general = name in ("detail", "non_field_errors")
            yield from _sentences(inner, place if general else f"{place}{name}: ")
    elif isinstance(detail, list):
        for inner in detail:
            yield from _sentences(inner, place)
    else:
        yield f"{place}{detail}"
