"""Services for API tokens."""

from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from rest_framework_api_key.crypto import KeyGenerator, split

from seatrial.core import audit, prepared
from seatrial.core.actors import Actor, Via
from seatrial.core.errors import Invalid
from seatrial.core.models import Token, User
from seatrial.core.permissions import Permission
from seatrial.core.validation import save_checked

MAX_DAYS = 3650


class _Keys(KeyGenerator):
    def get_prefix(self) -> str:
        # A fixed prefix lets secret scanners recognise a leaked token.
        return f"st_{super().get_prefix()}"


_KEYS = _Keys()


def visible_to(actor: Actor) -> QuerySet[Token]:
    tokens = Token.objects.select_related("user__identity")
    return tokens if actor.can(Permission.ADMINISTER, None) else tokens.filter(user=actor.user)


@transaction.atomic
def issue(actor: Actor, user: User, *, name: str, days: int | None = None) -> tuple[Token, str]:
    """Returns the token and its secret, which is not stored and cannot be shown again."""
    # A token that could mint more would outlive its own expiry and revocation.
    if actor.user != user or actor.via is Via.TOKEN:
        actor.require(Permission.ADMINISTER, None)
    # Locked, or a token issued during a deactivation would escape it.
    user = User.objects.select_for_update(no_key=True).get(pk=user.pk)
    if not user.is_active:
        raise Invalid(f"{user} is deactivated.", field="user")
    if user.tokens_have_lapsed:
        raise Invalid(
            f"The tokens of {user} have lapsed, until they next use single sign-on.", field="user"
        )
    if days is not None and not 1 <= days <= MAX_DAYS:
        raise Invalid(f"A token lasts from 1 to {MAX_DAYS} days, or has no end.", field="days")
    secret, prefix, digest = _KEYS.generate()
    token = Token(
        user=user,
        issued_by=actor.user,
        name=name.strip(),
        prefix=prefix,
        digest=digest,
        expires_at=timezone.now() + timedelta(days=days) if days else None,
    )
    save_checked(token)
    audit.record(actor, "token.issue", token, f"Issued the token {token} to {user}")
    return token, secret


@transaction.atomic
def revoke(actor: Actor, token: Token) -> None:
    if actor.user != token.user:
        actor.require(Permission.ADMINISTER, None)
    if Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit.record(actor, "token.revoke", token, f"Revoked the token {token} of {token.user}")


def revoke_all(actor: Actor, user: User) -> None:
    for token in user.tokens.filter(revoked_at=None):
        revoke(actor, token)


@prepared.first
def _with_prefix(prefix: str) -> QuerySet[Token]:
    return Token.objects.select_related("user__identity").filter(prefix=prefix)


def authenticate(secret: str) -> Actor | None:
    if not (secret.isascii() and secret.isprintable()):
        return None
    token = _with_prefix(split(secret)[0])
    if token and _KEYS.verify(secret, token.digest) and token.is_usable and token.user.is_active:
        return Actor.of(token.user, Via.TOKEN, token)
    return None
