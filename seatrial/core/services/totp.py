"""Services for the second step of signing in: an authenticator app, and recovery codes."""

import base64
import binascii
import math

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from django_otp.plugins.otp_totp.models import TOTPDevice

from seatrial.core import audit
from seatrial.core.actors import Actor, Via
from seatrial.core.errors import Conflict, Forbidden, Invalid
from seatrial.core.models import User
from seatrial.core.permissions import Permission
from seatrial.core.services import people, recovery_codes
from seatrial.core.text import is_number


def is_enrolled(user: User) -> bool:
    return bool(TOTPDevice.objects.filter(user=user).exists())


def is_required(*, by_password: bool) -> bool:
    return settings.REQUIRE_TOTP == "everyone" or (by_password and bool(settings.REQUIRE_TOTP))


def recovery_codes_left(user: User) -> int:
    return user.recovery_codes.count()


def new_secret() -> str:
    """In base 32, as authenticator apps take it."""
    return base64.b32encode(TOTPDevice().bin_key).decode()


def link(user: User, secret: str) -> str:
    """What the QR code holds."""
    return str(_device(user, secret).config_url)


@transaction.atomic
def enrol(actor: Actor, secret: str, code: str) -> list[str]:
    """Returns the recovery codes. The person is signed out everywhere."""
    user = _require_web_user(actor)
    User.objects.select_for_update(no_key=True).get(pk=user.pk)
    if is_enrolled(user):
        raise Conflict("You already have an authenticator. Remove it first.")
    device = _device(user, secret)
    device.save()
    if not device.verify_token("".join(code.split())):
        raise Invalid("That code is wrong. Check that the device's clock is right.", field="code")
    audit.record(actor, "totp.enrol", user, f"Set up an authenticator for {user}")
    people.end_sessions(user)
    return recovery_codes.replace(user)


def verify(actor: Actor, code: str) -> None:
    """Accepts each code once. Call it outside any transaction, so that a wrong one is counted."""
    user, code = _require_web_user(actor), "".join(code.split()).lower()
    with transaction.atomic():
        if (device := TOTPDevice.objects.select_for_update().filter(user=user).first()) is None:
            raise Conflict("You have no authenticator.")
        allowed, why = device.verify_is_allowed()
        if not allowed:
            seconds = math.ceil((why["locked_until"] - timezone.now()).total_seconds())
            raise Invalid(
                f"Wait {seconds:,} s: each wrong code doubles the time until the next.",
                field="code",
            )
        if is_number(code, max_digits=6):
            if device.verify_token(code):
                return
        elif recovery_codes.spend(user, code):
            device.throttle_reset()
            audit.record(actor, "totp.recover", user, f"Used a recovery code of {user}")
            return
        else:
            device.throttle_increment()
    raise Invalid("That code is wrong, or has been used.", field="code")


def renew_recovery_codes(actor: Actor, code: str) -> list[str]:
    verify(actor, code)
    user = _require_web_user(actor)
    with transaction.atomic():
        audit.record(actor, "totp.renew", user, f"Made new recovery codes for {user}")
        return recovery_codes.replace(user)


def remove(actor: Actor, user: User, code: str = "") -> None:
    """Removes an authenticator, and signs its owner out everywhere.

    Removing one's own needs a code. Removing another's needs an administrator.
    """
    if actor.user == user:
        verify(actor, code)
    else:
        actor.require(Permission.ADMINISTER, None)
    with transaction.atomic():
        if not TOTPDevice.objects.filter(user=user).delete()[0]:
            raise Conflict(f"{user} has no authenticator.")
        user.recovery_codes.all().delete()
        people.end_sessions(user)
        audit.record(actor, "totp.remove", user, f"Removed the authenticator of {user}")


def _require_web_user(actor: Actor) -> User:
    if actor.user is None or actor.via is not Via.WEB:
        raise Forbidden("An authenticator needs a signed-in person, not a token.")
    return actor.user


def _device(user: User, secret: str) -> TOTPDevice:
    try:
        key = base64.b32decode(secret.encode())
    except binascii.Error:
        key = b""
    if not 20 <= len(key) <= 40:
        raise Invalid("The secret must be 20 to 40 random bytes, in base 32.")
    return TOTPDevice(user=user, name="Authenticator", key=key.hex())
