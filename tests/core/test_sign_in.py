"""Passwords, lock-outs and the second step."""

import base64
from datetime import timedelta

import pytest
from django.apps import apps
from django.test import Client
from django.utils import timezone
from django_otp import oath

from seatrial.core import audit
from seatrial.core.actors import Actor
from seatrial.core.models import AuditEntry, User
from seatrial.core.services import lockouts, people, sign_ins, totp
from tests.world import PASSWORD

SECRET = "GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ"


def code(secret=SECRET):
    return f"{oath.totp(base64.b32decode(secret.replace(' ', ''))):06}"


def sign_in(password=PASSWORD, address="127.0.0.1", **fields):
    given = {"username": "viewer", "password": password, **fields}
    return Client(REMOTE_ADDR=address).post("/sign-in/", given)


def is_in(client):
    return client.get("/api/v1/users/me/").status_code == 200


def wait(world, **span):
    world.clock.move_to(timezone.now() + timedelta(**span))


@pytest.fixture
def recovery(world):
    codes = totp.enrol(world.viewer, SECRET, code())
    wait(world, minutes=1)
    return codes


def test_a_session_of_release_0_1_0_lasts_until_the_password_changes(world, settings):
    """It had Django's own session engine and backend."""
    ours, settings.SESSION_ENGINE = settings.SESSION_ENGINE, "django.contrib.sessions.backends.db"
    client = Client()
    client.force_login(world.viewer.user, "django.contrib.auth.backends.ModelBackend")
    settings.SESSION_ENGINE = ours
    assert is_in(client)

    people.set_password(Actor.shell(), world.viewer.user, "another long password")
    assert not is_in(client)


def test_wrong_passwords_lock_one_name_at_one_address_for_a_while(world):
    assert [sign_in("wrong").status_code for _ in range(5)] == [200] * 4 + [429]

    locked = sign_in()
    assert (locked.status_code, is_in(locked.client)) == (429, False)
    assert lockouts.addresses() == {"viewer": ["127.0.0.1"]}
    assert is_in(sign_in(address="127.0.0.2").client)
    assert is_in(sign_in(username="operator").client)
    assert sign_in().status_code == 429
    wait(world, minutes=16)
    assert lockouts.addresses() == {}
    assert is_in(sign_in().client)


def test_a_lock_out_says_how_long_is_left(world):
    world.clock.move_to(began := timezone.now(), tick=False)
    for _ in range(5):
        sign_in("wrong")
    for passed, left, said in ((360, "540", "9 minutes"), (890, "10", "10 seconds")):
        world.clock.move_to(began + timedelta(seconds=passed))
        locked = sign_in()
        assert locked["Retry-After"] == left
        assert f"Try again in {said}," in locked.text


def test_an_administrator_unlocks(world, signed_in):
    for _ in range(5):
        sign_in("wrong")
    admin, page = signed_in(world.admin), f"/people/{world.viewer.user.pk}/"
    assert "from 127.0.0.1" in admin.get(page).text

    admin.post(f"{page}unlock/")

    assert is_in(sign_in().client)
    assert AuditEntry.objects.get(action="user.unlock").actor == "admin"


def test_enrolling_takes_a_right_code_and_ends_other_sessions(world, signed_in):
    here, elsewhere = signed_in(world.viewer), signed_in(world.viewer)
    secret = here.get("/account/authenticator/").context["secret"]

    assert "wrong" in here.post("/account/authenticator/", {"code": "12345x"}).text
    assert not totp.is_enrolled(world.viewer.user)
    done = here.post("/account/authenticator/", {"code": code(secret)})

    assert len(set(done.context["codes"])) == 10
    assert (is_in(here), is_in(elsewhere)) == (True, False)


def test_a_password_alone_is_no_longer_enough_and_a_code_works_once(world, recovery):
    first, second, now = sign_in(next="/gpus/").client, sign_in().client, code()
    assert not is_in(first)

    assert first.post("/sign-in/code/", {"code": now}).url == "/gpus/"
    second.post("/sign-in/code/", {"code": now})

    assert (is_in(first), is_in(second)) == (True, False)


def test_a_recovery_code_works_once(world, recovery):
    first, second = sign_in().client, sign_in().client

    for client in (first, second):
        client.post("/sign-in/code/", {"code": f" {recovery[0].upper()} "})

    assert (is_in(first), is_in(second)) == (True, False)
    assert AuditEntry.objects.filter(action="totp.recover").count() == 1


def test_recovery_codes_are_stored_nowhere(world, recovery):
    stored = str([list(model._base_manager.values()) for model in apps.get_models()])

    assert [each for each in recovery if each in stored] == []
    assert totp.recovery_codes_left(world.viewer.user) == 10


def test_a_wrong_recovery_code_slows_the_next(world, recovery):
    world.clock.move_to(timezone.now(), tick=False)
    client = sign_in().client
    client.post("/sign-in/code/", {"code": "notacode"})

    assert "Wait" in client.post("/sign-in/code/", {"code": recovery[0]}).text


def test_wrong_codes_slow_guessing_from_any_address(world, recovery):
    for number in range(6):
        wait(world, seconds=2**number)
        sign_in(address=f"127.0.0.{number + 1}").client.post("/sign-in/code/", {"code": "1"})
    client = sign_in().client

    assert "Wait" in client.post("/sign-in/code/", {"code": code()}).text
    lockouts.unlock(world.admin, world.viewer.user)
    assert client.post("/sign-in/code/", {"code": code()}).status_code == 302


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda world: wait(world, minutes=11),
        lambda world: people.set_password(world.admin, world.viewer.user, "another long one"),
        lambda world: people.update_user(world.admin, world.viewer.user, is_active=False),
        lambda world: totp.remove(world.admin, world.viewer.user),
    ],
    ids=["late", "new password", "deactivated", "reset"],
)
def test_half_a_sign_in_lapses(world, recovery, meanwhile):
    client = sign_in().client
    assert client.get("/sign-in/code/").status_code == 200
    meanwhile(world)

    assert client.post("/sign-in/code/", {"code": code()}).url == "/sign-in/"
    assert not is_in(client)


def test_a_site_can_require_it_even_of_those_signed_in(world, settings):
    before = sign_in().client
    settings.REQUIRE_TOTP = "passwords"

    client = sign_in().client
    assert (is_in(before), is_in(client)) == (False, False)
    secret = client.get("/sign-in/code/").context["secret"]
    done = client.post("/sign-in/code/", {"code": code(secret)})
    assert is_in(client)

    client.post("/account/authenticator/", {"code": done.context["codes"][0], "remove": ""})
    assert not is_in(client)


def test_the_api_manages_it_for_a_person_but_not_a_token(world, signed_in, with_token):
    me, given = f"users/{world.viewer.user.pk}", {"secret": SECRET, "code": code()}
    with_token(world.viewer).call("post", f"{me}/enrol-totp/", given, expect=403)
    client = signed_in(world.viewer)

    old = client.call("post", f"{me}/enrol-totp/", given)["recovery_codes"]
    new = client.call("post", f"{me}/renew-recovery-codes/", {"code": old[0]})["recovery_codes"]
    client.call("post", f"{me}/remove-totp/", {"code": old[1]}, expect=400)
    assert client.read(f"{me}/")["has_totp"]
    assert not set(old) & set(new)

    with_token(world.admin).call("post", f"{me}/remove-totp/", {}, expect=204)
    assert not is_in(client)
    assert not totp.is_enrolled(User.objects.get(username="viewer"))


def sessions_log():
    entries = AuditEntry.objects.filter(action__startswith="session.").order_by("pk")
    return [(each.action, each.subject, each.data["address"]) for each in entries]


def test_the_audit_log_has_sign_ins_failures_lock_outs_and_sign_outs(world):
    sign_in(address="127.0.0.2").client.post("/sign-out/")
    for _ in range(7):
        sign_in("wrong", address="127.0.0.3")

    assert sessions_log() == [
        ("session.sign_in", "viewer", "127.0.0.2"),
        ("session.sign_out", "viewer", "127.0.0.2"),
        *[("session.failure", "viewer", "127.0.0.3")] * 5,
        ("session.lockout", "viewer", "127.0.0.3"),
    ]
    assert not audit.visible_to(world.viewer).filter(action__startswith="session.")


def test_a_sign_in_is_recorded_only_after_its_code(world, recovery):
    client = sign_in().client
    client.post("/sign-in/code/", {"code": "1"})
    wait(world, seconds=5)
    client.post("/sign-in/code/", {"code": code()})

    assert [action for action, *_ in sessions_log()] == ["session.failure", "session.sign_in"]


def test_names_that_are_nobody_s_are_not_kept_and_cannot_fill_the_log(world):
    for number in range(sign_ins.MAX_UNKNOWN_NAME_FAILURES + 3):
        sign_in(username=f"typed-password-{number}")

    assert (
        sessions_log()
        == [("session.failure", "", "127.0.0.1")] * sign_ins.MAX_UNKNOWN_NAME_FAILURES
    )
    assert "typed-password" not in str(list(AuditEntry.objects.values()))
