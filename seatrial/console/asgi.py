import os

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "seatrial.console.settings")
http = get_asgi_application()

# Models can be imported only once Django is set up.
from seatrial.console.guards.bodies import limit_size  # noqa: E402
from seatrial.console.sockets.routing import websocket  # noqa: E402

application = ProtocolTypeRouter({"http": limit_size(http), "websocket": websocket})
