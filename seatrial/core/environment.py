"""The environment variables that a console reads. The manual's list is made from these."""

import os
from dataclasses import dataclass, field

from seatrial.core.text import is_number

MAX_NUMBER = 99_999


@dataclass(frozen=True)
class Variable:
    name: str
    meaning: str
    default: str = ""
    choices: tuple[str, ...] = ()

    def text(self) -> str:
        given = os.environ.get(self.name, "")
        if self.choices and (given := given.strip()) and given not in self.choices:
            raise ValueError(f"{self.name} must be {' or '.join(self.choices)}.")
        return given or self.default


@dataclass(frozen=True)
class Number(Variable):
    least: int = field(default=1, kw_only=True)

    def number(self) -> int:
        given = self.text().strip() or self.default
        if not (is_number(given, max_digits=len(str(MAX_NUMBER))) and int(given) >= self.least):
            raise ValueError(
                f"{self.name} must be a whole number from {self.least} to {MAX_NUMBER}."
            )
        return int(given)


DATA_DIR = Variable(
    "SEATRIAL_DATA_DIR",
    "The data directory. `--data-dir` outranks it. Without either, it is `seatrial` in "
    "`XDG_DATA_HOME`, or else `~/.local/share/seatrial`.",
)
DATABASE_URL = Variable(
    "DATABASE_URL", "A PostgreSQL database. Without it, SQLite is used, in the data directory."
)
REDIS_URL = Variable(
    "REDIS_URL",
    "A Redis server. With it, `seatrial serve` serves only the web, and workers do the work.",
)
SECRET_KEY = Variable(
    "SEATRIAL_SECRET_KEY",
    "Signs sessions and the addresses of calendar feeds. Without it, the key is the file "
    "`secret-key` in the data directory.",
)
LEASE_SECONDS = Number(
    "SEATRIAL_LEASE_SECONDS",
    "How long the work of a worker that has died or frozen waits for another worker.",
    "120",
    least=2,
)
TIME_ZONE = Variable(
    "SEATRIAL_TIME_ZONE",
    "The site's zone: that of the API, the commands, notices and reports by day, and the last "
    "choice for local times in imported files. Pages are in their reader's zone.",
    "UTC",
)
LOG_LEVEL = Variable(
    "SEATRIAL_LOG_LEVEL",
    "How much is logged. Logs go to standard error.",
    "WARNING",
    ("DEBUG", "INFO", "WARNING", "ERROR"),
)

ALLOWED_HOSTS = Variable(
    "SEATRIAL_ALLOWED_HOSTS",
    "The console's names, separated by commas. Loopback and `--host` are always allowed.",
)
URL = Variable(
    "SEATRIAL_URL", "The console's address. Notices link to it, and commands with a token use it."
)
TOKEN = Variable(
    "SEATRIAL_TOKEN",
    "An API token. With it, commands work on the console at `SEATRIAL_URL`, and not on a data "
    "directory. Do not set it for the server.",
)
HTTPS = Variable(
    "SEATRIAL_HTTPS",
    "`1` redirects to HTTPS, sets HSTS, and sends cookies over HTTPS only.",
    "0",
    ("0", "1"),
)
# Uvicorn reads this one.
FORWARDED_ALLOW_IPS = Variable(
    "FORWARDED_ALLOW_IPS",
    "The addresses or networks of the proxies whose `X-Forwarded-*` headers are believed. "
    "Without it, only loopback is believed.",
)
REQUESTS_PER_MINUTE = Number(
    "SEATRIAL_REQUESTS_PER_MINUTE",
    "How many requests one person's tokens may send in a minute. Their browsers may send as many "
    "again. `0` turns off all counts by the minute.",
    "6000",
    least=0,
)
UPLOAD_MIB = Number("SEATRIAL_UPLOAD_MIB", "The largest request, with all its files.", "256")
STEP_LOG_MIB = Number(
    "SEATRIAL_STEP_LOG_MIB", "How much output is taken from one step on a node.", "4"
)

REQUIRE_TOTP = Variable(
    "SEATRIAL_REQUIRE_TOTP",
    "Who must have an authenticator app. Without it, nobody must.",
    choices=("passwords", "everyone"),
)
OIDC_ISSUER = Variable(
    "SEATRIAL_OIDC_ISSUER", "The OpenID Connect provider's address. It turns single sign-on on."
)
OIDC_CLIENT_ID = Variable("SEATRIAL_OIDC_CLIENT_ID", "The console's ID at that provider.")
OIDC_CLIENT_SECRET = Variable(
    "SEATRIAL_OIDC_CLIENT_SECRET", "The console's secret there. A public client has none."
)
OIDC_NAME = Variable(
    "SEATRIAL_OIDC_NAME", "What the sign-in button calls the provider.", "single sign-on"
)
OIDC_SCOPES = Variable("SEATRIAL_OIDC_SCOPES", "The scopes to ask for.", "openid profile email")
OIDC_GROUPS_CLAIM = Variable(
    "SEATRIAL_OIDC_GROUPS_CLAIM", "The claim that lists a person's groups.", "groups"
)

LOG_DAYS = Number("SEATRIAL_LOG_DAYS", "How long logs and other live streams are kept.", "180")
BENCHMARK_DAYS = Number(
    "SEATRIAL_BENCHMARK_DAYS", "How long raw benchmark samples are kept.", "730"
)
JOB_DAYS = Number("SEATRIAL_JOB_DAYS", "How long jobs that have ended are kept.", "400")
SAMPLE_HOURS = Number(
    "SEATRIAL_SAMPLE_HOURS", "How long each sample of telemetry is kept.", "24", least=2
)
ROLLUP_DAYS = Number(
    "SEATRIAL_ROLLUP_DAYS", "How long the hourly roll-ups of telemetry are kept.", "92"
)
