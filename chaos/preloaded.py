"""Imported once by the process from which the others are forked, so that a restart is cheap."""

import gc
from importlib import import_module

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
gc.freeze()
