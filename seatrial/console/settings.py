"""Embedded by default. DATABASE_URL and REDIS_URL switch to PostgreSQL and Redis."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import dj_database_url
import django_stubs_ext

from seatrial.console import data_directory, panels
from seatrial.core import environment, oidc

django_stubs_ext.monkeypatch()

PACKAGE_DIR = Path(__file__).resolve().parent.parent
DATA_DIR = data_directory.data_dir()
if not data_directory.read_only_data_dir:
    DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)

SECRET_KEY = environment.SECRET_KEY.text() or data_directory.secret_key(DATA_DIR)
DEBUG = False
ALLOWED_HOSTS = [
    "localhost",
    "127.0.0.1",
    "[::1]",
    *environment.ALLOWED_HOSTS.text().replace(",", " ").split(),
]
HTTPS = environment.HTTPS.text() == "1"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = HTTPS
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if HTTPS else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = HTTPS
SECURE_REDIRECT_EXEMPT = [r"^healthz$"]  # a supervisor asks the process, not the proxy
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'none'"],
        "script-src": ["'self'"],
        "style-src": ["'self'"],
        "img-src": ["'self'"],
        "connect-src": ["'self'"],
        "form-action": ["'self'"],
        "base-uri": ["'none'"],
        "frame-ancestors": ["'none'"],
    }
}
REQUESTS_PER_MINUTE = environment.REQUESTS_PER_MINUTE.number()
UPLOAD_MIB = environment.UPLOAD_MIB.number()
STEP_LOG_MIB = environment.STEP_LOG_MIB.number()

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "django_filters",
    "django_otp.plugins.otp_static",  # only migrations read its tables
    "django_otp.plugins.otp_totp",
    "django_tables2",
    "rest_framework",
    "drf_spectacular",
    "seatrial.core",
    "seatrial.notifications",
    "seatrial.inventory",
    "seatrial.changes",
    "seatrial.monitoring",
    "seatrial.capacity",
    "seatrial.repairs",
    "seatrial.incidents",
    "seatrial.console",
    "seatrial.console.retired_apps.health",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "seatrial.core.middleware.rate_limits.limit_rate",
    "seatrial.core.middleware.body_limits.refuse_nul",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
DATA_UPLOAD_MAX_NUMBER_FILES = 500  # each may hold a file descriptor open
ROOT_URLCONF = "seatrial.console.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [PACKAGE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "django.templatetags.static",
                "seatrial.core.templatetags.ui",
                "seatrial.inventory.templatetags.inventory",
                "seatrial.changes.templatetags.changes",
            ],
        },
    }
]
PANELS = panels.PANELS
NODE_PANEL_RECORDS = panels.NODE_PANEL_RECORDS
STATIC_URL = "/static/"
STATICFILES_DIRS = [PACKAGE_DIR / "static"]
STORAGES = {"staticfiles": {"BACKEND": "seatrial.core.static_files.StaticFilesStorage"}}
# Served straight from the package, so that there is nothing to collect.
WHITENOISE_USE_FINDERS = True

DATABASES: dict[str, Any]
if url := environment.DATABASE_URL.text():
    DATABASES = {"default": dj_database_url.parse(url)}
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": DATA_DIR / data_directory.DATABASE_FILE,
            "OPTIONS": {
                # A deferred transaction fails, rather than waits, when it turns into a write.
                "transaction_mode": "IMMEDIATE",
                "timeout": 60,
                # FULL, since a step's intent must outlast a power cut or it could be sent anew.
                "init_command": "PRAGMA journal_mode=WAL;PRAGMA synchronous=FULL",
            },
        }
    }
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

REDIS_URL = environment.REDIS_URL.text() or None
CHANNEL_LAYERS = {
    "default": {
        "BACKEND": "seatrial.console.channel_layer.RedisChannelLayer",
        "CONFIG": {"url": REDIS_URL},
    }
    if REDIS_URL
    else {"BACKEND": "seatrial.console.channel_layer.LoopChannelLayer"}
}

LEASE_SECONDS = environment.LEASE_SECONDS.number()

SESSION_ENGINE = "seatrial.core.sessions"
AUTH_USER_MODEL = "core.User"
AUTH_PASSWORD_VALIDATORS = [
    {
        "NAME": "django.contrib.auth.password_validation.MinimumLengthValidator",
        "OPTIONS": {"min_length": 10},
    },
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
]
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "seatrial.core.sessions.SignedIn",
    "django.contrib.auth.backends.ModelBackend",
]
# By name and address together, so that nobody can lock a colleague out from afar.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_SENSITIVE_PARAMETERS = ["username"]  # people type passwords there too
AXES_LOCKOUT_CALLABLE = "seatrial.core.views.sign_in.locked_out"
OIDC = oidc.Provider.from_environment()
OTP_TOTP_ISSUER = "Seatrial"
REQUIRE_TOTP = environment.REQUIRE_TOTP.text()
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "dashboard"
LOGOUT_REDIRECT_URL = "sign-in"

SAMPLE_HOURS = environment.SAMPLE_HOURS.number()
ROLLUP_DAYS = environment.ROLLUP_DAYS.number()
LOG_DAYS = environment.LOG_DAYS.number()
BENCHMARK_DAYS = environment.BENCHMARK_DAYS.number()
JOB_DAYS = environment.JOB_DAYS.number()

TIME_ZONE = environment.TIME_ZONE.text()
USE_I18N = False
DATETIME_FORMAT = "Y-m-d H:i"

_API = "seatrial.core.api"
REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        f"{_API}.authentication.Bearer",
        f"{_API}.authentication.Session",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": [
        f"{_API}.conventions.JsonParser",
        "rest_framework.parsers.MultiPartParser",
        "rest_framework.parsers.FormParser",
    ],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": [
        "django_filters.rest_framework.DjangoFilterBackend",
        "rest_framework.filters.OrderingFilter",
    ],
    "DEFAULT_PAGINATION_CLASS": f"{_API}.conventions.Pagination",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": f"{_API}.conventions.explain",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Seatrial",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_PERMISSIONS": REST_FRAMEWORK["DEFAULT_PERMISSION_CLASSES"],
    "COMPONENT_SPLIT_REQUEST": True,
    # Choices stay inline, since many models have a `state` or a `kind` of their own.
    "POSTPROCESSING_HOOKS": [],
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {
            "class": "seatrial.core.log_formatter.Formatter",
            "format": "%(asctime)s %(levelname)s %(name)s: %(message)s",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": environment.LOG_LEVEL.text()},
    # httpx logs each URL, and that of a Slack webhook is a secret.
    "loggers": {"django.request": {"level": "ERROR"}, "httpx": {"level": "WARNING"}},
}
