"""Email, Slack and signed webhooks. They are set on the server's disk, never from the web."""

import hashlib
import hmac
import json
import smtplib
import time
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from operator import attrgetter
from typing import Literal
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.mail import EmailMessage
from django.core.mail.backends.smtp import EmailBackend
from django.utils import timezone
from pydantic import Field

from seatrial.core import site_config, time_zones
from seatrial.core.credentials import Credential
from seatrial.core.documents import Document
from seatrial.core.errors import Invalid
from seatrial.core.models import Grant, Role
from seatrial.notifications.models import Notice

TIMEOUT_S = 15

# The name of a recipient, and the function that sends the notice to it.
Delivery = tuple[str, Callable[[], None]]


class Undelivered(Exception):
    """A delivery failed. The message holds no secret."""


class Destination(Document):
    kind: str
    events: list[Notice.Event] = list(Notice.Event)
    clusters: list[str] | None = None
    team: str | None = None  # that team's notices, instead of the staff's
    secret_env: str | None = None
    secret_file: str | None = None

    def wants(self, notice: Notice) -> bool:
        here = self.clusters is None or notice.cluster.name in self.clusters
        return here and notice.event in self.events and self.serves(notice)

    def serves(self, notice: Notice) -> bool:
        return (self.team or "").lower() == str(notice.team or "").lower()

    def deliveries(self, name: str, notice: Notice, link: str) -> Iterator[Delivery]:
        raise NotImplementedError

    def secret(self) -> str:
        source = Credential(secret_env=self.secret_env, secret_file=self.secret_file)
        return source.secret().get_secret_value()


class Email(Destination):
    kind: Literal["email"]
    host: str
    port: int = Field(default=587, ge=1, le=65535)
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: str = ""
    sender: str
    to: list[str] = []  # with none, the people whom each notice concerns

    def serves(self, notice: Notice) -> bool:
        return not (self.to or self.team) or super().serves(notice)

    def deliveries(self, name: str, notice: Notice, link: str) -> Iterator[Delivery]:
        # One email for each address, so that a dead one neither delays nor repeats the others'
        # mail.
        zones = dict.fromkeys(self.to, timezone.get_default_timezone()) or _recipients(notice)
        for address, zone in zones.items():
            yield f"{name}: {address}", partial(self._send, address, zone, notice, link)

    def _send(self, address: str, zone: ZoneInfo, notice: Notice, link: str) -> None:
        server = EmailBackend(
            self.host,
            self.port,
            self.username,
            self.secret() if self.username else "",
            use_tls=self.security == "starttls",
            use_ssl=self.security == "tls",
            timeout=TIMEOUT_S,
        )
        subject = time_zones.with_local_times(notice.subject, zone)
        body = f"{time_zones.with_local_times(notice.body, zone)}\n\n{link}".strip()
        # Django would otherwise look up this machine's name to make one.
        identity = hashlib.sha256(f"{_message_id(notice)}/{address}".encode()).hexdigest()[:32]
        headers = {"Message-ID": f"<{identity}@seatrial.invalid>"}
        try:
            mail = EmailMessage(subject, body, self.sender, [address], headers=headers)
            server.send_messages([mail])
        except (smtplib.SMTPException, OSError, ValueError) as error:
            raise Undelivered(str(error) or type(error).__name__) from None


class Slack(Destination):
    """Its secret is the URL of an incoming webhook."""

    kind: Literal["slack"]

    def deliveries(self, name: str, notice: Notice, link: str) -> Iterator[Delivery]:
        # Escaped, or a title could mention a whole channel.
        text = escape(f"{notice.subject}\n{notice.body}\n{link}".strip(), quote=False)
        yield name, lambda: _post(self.secret(), json.dumps({"text": text, "mrkdwn": False}), {})


class Webhook(Destination):
    kind: Literal["webhook"]
    url: str

    def deliveries(self, name: str, notice: Notice, link: str) -> Iterator[Delivery]:
        yield name, partial(self._send, notice, link)

    def _send(self, notice: Notice, link: str) -> None:
        now = str(int(time.time()))
        about = notice.change_id and {
            "id": notice.change_id,
            "title": notice.change_title,
            "simulated": notice.change_simulated,
        }
        body = json.dumps(
            {
                "id": _message_id(notice),
                "event": notice.event,
                "at": notice.created_at.isoformat(),
                "cluster": notice.cluster.name,
                "change": about,
                "team": notice.team.name if notice.team else None,
                "nodes": sorted(notice.nodes),
                "subject": notice.subject,
                "text": notice.body,
                "url": link or None,
            }
        )
        signature = hmac.new(self.secret().encode(), f"{now}.{body}".encode(), "sha256").hexdigest()
        headers = {"X-Seatrial-Timestamp": now, "X-Seatrial-Signature": f"sha256={signature}"}
        _post(self.url, body, headers)


_KINDS: dict[str, type[Destination]] = {"email": Email, "slack": Slack, "webhook": Webhook}


def configured() -> tuple[dict[str, Destination], list[str]]:
    """The destinations that can be read, and what is wrong with the others."""
    found, problems = {}, []
    try:
        sections = site_config.site(settings.DATA_DIR).notices
    except Invalid as error:
        return {}, [str(error)]
    for name, section in sections.items():
        try:
            if (kind := _KINDS.get(str(section.get("kind")))) is None:
                raise Invalid(f"kind: choose from {', '.join(_KINDS)}.")
            found[name] = kind.from_data(section)
        except Invalid as error:
            problems.append(f"{site_config.FILE_NAME}, [notices.{name}]: {error}")
    return found, problems


def _recipients(notice: Notice) -> dict[str, ZoneInfo]:
    """Each address, with its reader's time zone."""
    grants = Grant.objects.filter(user__is_active=True).select_related("user")
    here = [grant for grant in grants if grant.cluster_id in (None, notice.cluster_id)]
    authors = {grant.user for grant in here if grant.user_id in notice.change_authors}
    if notice.person:
        people = {notice.person}
    elif notice.team_id:
        people = {grant.user for grant in here if grant.team_id == notice.team_id}
    elif notice.change_id is None:
        people = {grant.user for grant in here if grant.role == Role.OPERATOR}
    elif notice.event == Notice.Event.APPROVAL_WANTED:
        people = {grant.user for grant in here if grant.role == Role.APPROVER} - authors
    else:
        people = {grant.user for grant in here if grant.role != Role.TEAM_OWNER} & authors
        if notice.event == Notice.Event.DECISION_WANTED:
            # Any operator may decide, and the authors may be asleep.
            people |= {grant.user for grant in here if grant.role == Role.OPERATOR}
    return {
        each.email: each.zone() for each in sorted(people, key=attrgetter("email")) if each.email
    }


def _message_id(notice: Notice) -> str:
    """The same on every attempt, so that a receiver can detect a duplicate."""
    return f"{notice.pk}-{int(notice.created_at.timestamp())}"


def _post(url: str, body: str, headers: dict[str, str]) -> None:
    import httpx  # slow to import, which no page should wait for

    headers = {"Content-Type": "application/json", **headers}
    try:
        with httpx.stream("POST", url, content=body, headers=headers, timeout=TIMEOUT_S) as answer:
            if not answer.is_success:
                raise Undelivered(f"It answered {answer.status_code}.")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        # Leave out the error's own message, which may hold the secret URL.
        raise Undelivered(f"It could not be reached ({type(error).__name__}).") from None
