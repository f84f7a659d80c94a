"""Seatrial as production runs it: web, workers and beat on PostgreSQL and Redis."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks import cache, services
from benchmarks.processes import Server, free_port, listens, run, running
from benchmarks.stacks import Stack, client

_SIGN_IN = """
from django.test import Client
from seatrial.core.services import people, tokens
from seatrial.core.actors import Actor
from seatrial.core.models import Role, User

if not (user := User.objects.filter(username="bench").first()):
    user = people.create_user(Actor.shell(), username="bench", password=None)
    for role in (Role.ADMIN, Role.OPERATOR):
        people.grant_role(Actor.shell(), user, role)
browser = Client()
browser.force_login(user)
print(tokens.issue(Actor.shell(), user, name="bench")[1], browser.cookies["sessionid"].value)
"""


def _interpreter() -> Path:
    requirements = cache.ROOT / "requirements.txt"
    wanted = ["--requirement", str(requirements)]
    return cache.virtual_environment("seatrial-venv", wanted, cache.digest(requirements)) / "python"


def _environment(folder: Path, postgresql: services.Service) -> dict[str, str]:
    return {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(cache.ROOT),
        "SEATRIAL_DATA_DIR": str(folder / "data"),
        "DATABASE_URL": postgresql.url,
        "SEATRIAL_REQUESTS_PER_MINUTE": "99999",  # still counted, as in production
    }


def schema() -> str:
    """What a database that is kept must have been made with."""
    migrations = sorted(cache.ROOT.glob("seatrial/*/migrations/*.py"))
    return f"{services.postgresql_version()} {cache.digest(*migrations)}"


def _migrated() -> Path:
    def migrate(kept: Path) -> None:
        with cache.scratch() as folder, services.postgresql(keep_in=kept) as postgresql:
            python(_environment(folder, postgresql), "")

    return cache.kept("seatrial-empty", schema(), migrate, "Migrating Seatrial")


def python(environment: Mapping[str, str], code: str) -> str:
    """Run code beside a stack, with Django set up on its database. Gives the last line printed."""
    command = [
        str(_interpreter()),
        "-c",
        f"from seatrial.console.cli import boot; boot.console()\n{code}",
    ]
    with cache.scratch() as folder:
        return run("python", command, folder, environment).strip().rpartition("\n")[2]


def simulate(stack: Stack, call: str) -> str:
    """Call a function of `simulation` beside the stack. Gives the last line printed."""
    return python(stack.environment, f"from benchmarks import simulation; simulation.{call}")


@contextmanager
def stack(
    start_from: Path | None = None,
    keep_in: Path | None = None,
    *,
    workers: int = 1,
    threads: int = 16,
    settings: Mapping[str, str] | None = None,
) -> Iterator[Stack]:
    """The checkout's code, with an administrator who is also an operator, named `bench`.

    The two paths hold PostgreSQL's files, and `settings` is added to the environment.
    With no workers there is no beat either.
    """
    with ExitStack() as held:
        folder = held.enter_context(cache.scratch())
        postgresql = held.enter_context(services.postgresql(start_from or _migrated(), keep_in))
        redis = held.enter_context(services.redis())
        environment = _environment(folder, postgresql) | {
            "REDIS_URL": redis.url,
            **(settings or {}),
        }
        token, session = python(environment, _SIGN_IN).split()

        def start(name: str, *words: str) -> Server:
            command = [str(_interpreter()), "-m", "seatrial", *words]
            return held.enter_context(running(name, command, folder, environment))

        port = free_port()
        web = start("web", "serve", "--port", str(port))
        worker = ("worker", "--threads", str(threads))
        others = [start(f"worker {number + 1}", *worker) for number in range(workers)]
        others += [start("beat", "beat")] if workers else []
        web.wait_until(lambda: listens(port))
        for each in others:
            each.wait_until(each.last_words)
        url = f"http://127.0.0.1:{port}"
        yield Stack(
            "Seatrial",
            [web, *others, postgresql.server, redis.server],
            url,
            held.enter_context(client(f"{url}/api/v1", "Authorization", f"Bearer {token}")),
            held.enter_context(client(url, "Cookie", f"sessionid={session}")),
            environment,
        )
