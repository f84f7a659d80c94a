"""`ETag` and `If-Match`, so that a script does not replace what it has not read."""

import hashlib
import json
from contextlib import nullcontext
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiParameter
from rest_framework import status, viewsets
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response

from seatrial.core import edit_locks
from seatrial.core.errors import Conflict

# For each list, the fields that a row's ETag covers. One that changes by itself, such as the time
# of a poll, would refuse edits that lose nothing.
EDITABLE = {
    "changes": ("plan", "state"),
    "hold-policies": ("enabled", "max_per_hour", "max_held"),
    "job-accounts": ("team",),
    "nodes": ("name", "address"),
    "pools": (
        *("name", "max_out", "standards", "acceptance_suite"),
        *("idle_check_hours", "idle_check_nodes"),
    ),
    "racks": ("name", "power_kw", "inlet_c"),
    "repair-policies": ("alone_up_to", "power_control", "bmc_address", "credential"),
    "repairs": ("ticket", "vendor_note"),
    "sources": ("name", "settings", "interval_minutes", "enabled"),
    "team-homes": ("service_class", "cuda"),
    "teams": ("name", "description", "cuda"),
    "users": ("email", "is_active"),
}


class Stale(Conflict):
    status = 412


def etag_of(values: object) -> str:
    written = json.dumps(values, sort_keys=True, default=str).encode()
    return f'"{hashlib.sha256(written).hexdigest()[:32]}"'


class ConditionalSchema(AutoSchema):
    def get_override_parameters(self) -> list[Any]:
        view = self.view
        assert isinstance(view, Conditional)
        if self.method in SAFE_METHODS or not view.takes_if_match():
            return []
        about = "The ETag that you read. If it has changed, the answer is 412 and nothing is done."
        return [OpenApiParameter("If-Match", str, OpenApiParameter.HEADER, description=about)]


class Conditional(viewsets.GenericViewSet[Any]):
    schema = ConditionalSchema()

    @property
    def editable(self) -> tuple[str, ...]:
        return EDITABLE.get(self.basename or "", ())

    def takes_if_match(self) -> bool:
        return bool(self.editable and self.detail)

    def current_etag(self) -> str | None:
        return self._etag(self.retrieve(self.request, **self.kwargs).data)  # type: ignore[attr-defined]

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        # An edit with no If-Match takes its turn too, or it could come between another's check
        # and its write.
        is_edit = request.method in ("PUT", "PATCH") or _is_conditional(request)
        with edit_locks.one_at_a_time() if is_edit and self.takes_if_match() else nullcontext():
            return super().dispatch(request, *args, **kwargs)

    def check_if_match(self, request: Request) -> None:
        if not _is_conditional(request):
            return
        # A proxy that compresses marks the tag as weak, and a shell may have eaten its quotes.
        header = request.headers["If-Match"]
        given = {tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")}
        if "*" in given:
            return
        if not (self.takes_if_match() and (current := self.current_etag())):
            raise Stale("This has no ETag, so If-Match cannot hold. Leave the header out.")
        if current.strip('"') not in given:
            raise Stale("It has changed since you read it. Read it again, and send its new ETag.")

    def finalize_response(
        self, request: Request, response: Response, *args: Any, **kwargs: Any
    ) -> Response:
        data = getattr(response, "data", None)
        if status.is_success(response.status_code) and (etag := self._etag(data)):
            response["ETag"] = etag
        return super().finalize_response(request, response, *args, **kwargs)

    def _etag(self, data: object) -> str | None:
        """Computed only from what this viewer is shown, so that it reveals nothing more."""
        if self.editable and isinstance(data, dict) and data.keys() >= set(self.editable):
            return etag_of([data[name] for name in self.editable])
        return None


def _is_conditional(request: HttpRequest) -> bool:
    return request.method not in SAFE_METHODS and "If-Match" in request.headers
