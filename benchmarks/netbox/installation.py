"""NetBox from PyPI, its filled database, and its stack."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import cache, fleet, services
from benchmarks.processes import Server, free_port, listens, run, running
from benchmarks.services import Service
from benchmarks.stacks import Stack, client

VERSION = "4.7.3"

# All that would call home is off: the census, the release check and the dashboard's news feed.
_CONFIGURATION = """
ALLOWED_HOSTS = ["127.0.0.1"]
SECRET_KEY = "{secret}"
API_TOKEN_PEPPERS = {{1: "{pepper}"}}
DATABASES = {{"default": {{
    "ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "USER": "postgres",
    "HOST": "127.0.0.1", "PORT": {postgresql}, "CONN_MAX_AGE": 300,
}}}}
REDIS = {{
    name: {{"HOST": "127.0.0.1", "PORT": {redis}, "DATABASE": number}}
    for number, name in enumerate(["tasks", "caching"])
}}
ISOLATED_DEPLOYMENT = True
CENSUS_REPORTING_ENABLED = False
RELEASE_CHECK_URL = None
COPILOT_ENABLED = False
DEFAULT_DASHBOARD = [{{"widget": "extras.BookmarksWidget", "width": 6, "height": 3}}]
"""
# Python's collector would otherwise go through all of the migrations' models again and again.
_MANAGE = "import gc, sys; gc.set_threshold(200_000); from netbox.cli import main; sys.exit(main())"
_SIGN_IN = """
from django.test import Client
from users.models import Token, User

user = User.objects.create_superuser("bench")
token = Token(user=user)
token.save()
browser = Client()
browser.force_login(user, "netbox.authentication.ObjectPermissionBackend")
print(f"nbt_{token.key}.{token.token}", browser.cookies["sessionid"].value)
"""
# As in the gunicorn.py that NetBox ships.
_GUNICORN = ["--workers=5", "--threads=3", "--timeout=120", "--no-control-socket"]
_IDLE_S = 1  # gunicorn closes a connection after two


@dataclass(frozen=True)
class Instance:
    programs: Path
    folder: Path
    postgresql: Service
    redis: Service

    @property
    def environment(self) -> dict[str, str]:
        return {
            "PATH": f"{self.programs}:{os.environ['PATH']}",
            "PYTHONPATH": str(cache.ROOT),
            "NETBOX_ROOT": str(self.folder),
        }

    def manage(self, *words: str) -> str:
        command = [str(self.programs / "python"), "-c", _MANAGE, *words]
        return run(f"netbox {words[0]}", command, self.folder, self.environment)

    def python(self, code: str) -> str:
        """Gives the last line that the code printed."""
        return self.manage("shell", "--no-imports", "-c", code).strip().rpartition("\n")[2]


@contextmanager
def instance(start_from: Path | None = None, keep_in: Path | None = None) -> Iterator[Instance]:
    programs = cache.virtual_environment("netbox-venv", [f"netbox=={VERSION}"], VERSION)
    with (
        cache.scratch() as folder,
        services.postgresql(start_from, keep_in) as postgresql,
        services.redis() as redis,
    ):
        netbox = Instance(programs, folder, postgresql, redis)
        netbox.manage("setup", "--target", str(folder))
        for name in ("media", "reports", "scripts", "static"):
            (folder / name).mkdir(exist_ok=True)
        (folder / "conf/configuration.py").write_text(
            _CONFIGURATION.format(
                secret=secrets.token_hex(32),
                pepper=secrets.token_hex(32),
                postgresql=postgresql.port,
                redis=redis.port,
            )
        )
        yield netbox


def migrated() -> Path:
    def migrate(folder: Path) -> None:
        with instance(keep_in=folder) as netbox:
            netbox.manage("migrate", "--no-input")

    made_from = f"{VERSION} {services.postgresql_version()}"
    return cache.kept("netbox-empty", made_from, migrate, "Migrating NetBox, for about 10 minutes")


def filled() -> Path:
    def fill(folder: Path) -> None:
        with instance(migrated(), keep_in=folder) as netbox:
            netbox.python(f"from benchmarks.netbox.filling import fill; fill({fleet.SIZE})")

    sources = cache.digest(Path(fleet.__file__), Path(__file__).with_name("filling.py"))
    made_from = f"{VERSION} {services.postgresql_version()} {sources}"
    return cache.kept("netbox-filled", made_from, fill, "Filling NetBox, for a few minutes")


@contextmanager
def stack() -> Iterator[Stack]:
    """With the fleet in it, and a superuser: for anyone else NetBox does more work."""
    with ExitStack() as held:
        netbox = held.enter_context(instance(filled()))
        token, session = netbox.python(_SIGN_IN).split()

        def start(name: str, program: str, *words: str) -> Server:
            command = [str(netbox.programs / program), *words]
            return held.enter_context(running(name, command, netbox.folder, netbox.environment))

        port = free_port()
        web = start("web", "gunicorn", "netbox.wsgi", f"--bind=127.0.0.1:{port}", *_GUNICORN)
        worker = start("worker", "netbox", "rqworker", "high", "default", "low")
        web.wait_until(lambda: listens(port))
        worker.wait_until(lambda: "Listening on" in worker.last_words())
        url = f"http://127.0.0.1:{port}"
        yield Stack(
            "NetBox",
            [web, worker, netbox.postgresql.server, netbox.redis.server],
            url,
            held.enter_context(
                client(f"{url}/api", "Authorization", f"Bearer {token}", idle_s=_IDLE_S)
            ),
            held.enter_context(client(url, "Cookie", f"sessionid={session}", idle_s=_IDLE_S)),
            netbox.environment,
        )
