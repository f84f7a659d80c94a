"""Imported once by the process from which the others are forked, so that a restart is cheap."""

import gc
from importlib import import_module
from unittest.mock import patch

import django
from django.conf import settings

from seatrial.console.celery import app

django.setup()
for _name in (
    *app.conf.imports,
    settings.ROOT_URLCONF,
    "celery.apps.beat",
    "celery.apps.worker",
    "kombu.transport.redis",
    "scipy.special",
    "seatrial.console.cli.serving",
    "seatrial.console.schema",
    "seatrial.console.server",
    "seatrial.console.sockets.routing",
):
    import_module(_name)
# A fault can lose a power cycle, which is never sent again. The run must outlast the wait for it.
patch("seatrial.repairs.rungs.BOOT_S", 30).start()
gc.freeze()
