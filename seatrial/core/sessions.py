"""Django's sessions in the database, with prepared queries for the reads that every page makes."""

from datetime import datetime

from django.contrib.auth.backends import BaseBackend
from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.utils import timezone

from seatrial.core import prepared
from seatrial.core.models import User


@prepared.first
def _unexpired(key: str | None, now: datetime) -> QuerySet[Session]:
    return Session.objects.filter(session_key=key, expire_date__gt=now)


# The name is part of each session's signature.
class SessionStore(db.SessionStore):
    def _get_session_from_db(self) -> Session | None:
        if not (session := _unexpired(self.session_key, timezone.now())):
            self._session_key = None
        return session


@prepared.first
def _active(pk: int) -> QuerySet[User]:
    return User.objects.filter(pk=pk, is_active=True).order_by()


class SignedIn(BaseBackend):
    """Finds the person of a session, however they signed in. It checks no password."""

    def get_user(self, user_id: int) -> User | None:
        return _active(user_id)
