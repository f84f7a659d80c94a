import atexit
import os
import shutil
import tempfile

# Tests never see a developer's own console, or the settings by which it reaches real hosts.
for name in list(os.environ):
    if name.startswith("SEATRIAL_") and not name.startswith("SEATRIAL_TEST_"):
        del os.environ[name]
# Services are used only when named for tests, and then under their usual names.
for name in ("DATABASE_URL", "REDIS_URL"):
    os.environ.pop(name, None)
    if url := os.environ.get(f"SEATRIAL_TEST_{name}"):
        os.environ[name] = url
os.environ["SEATRIAL_DATA_DIR"] = tempfile.mkdtemp(prefix="seatrial-tests-")
atexit.register(shutil.rmtree, os.environ["SEATRIAL_DATA_DIR"], ignore_errors=True)

from seatrial.console.settings import *  # noqa: E402, F403
from seatrial.console.settings import DATA_DIR, DATABASES  # noqa: E402

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
if "DATABASE_URL" not in os.environ:
    # A file, since threads must share it as they do in the embedded console.
    DATABASES["default"]["TEST"] = {"NAME": str(DATA_DIR / "test.sqlite3")}
    DATABASES["default"]["OPTIONS"]["init_command"] = "PRAGMA journal_mode=WAL;PRAGMA synchronous=0"
# Tests share an address and reuse people's IDs. Those of the limit set their own.
REQUESTS_PER_MINUTE = 0
