"""A real Redis of one's own, inside pytest or outside it. It keeps nothing over a restart.

with Redis() as server:
    server.url, server.pids(), server.flush(), server.stop(), server.start()
"""

import redis

from tests.rigs.daemon import Daemon


class Redis(Daemon):
    """Keyword arguments are the server's settings."""

    def __init__(self, **settings):
        self.settings = {"save": ""} | settings

    @property
    def url(self):
        password = self.settings.get("requirepass")
        return f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}/0"

    def flush(self):
        with redis.Redis.from_url(self.url) as client:
            client.flushall()

    def command(self):
        settings = {"bind": "127.0.0.1", "port": self.port, "dir": self.folder} | self.settings
        words = [word for name, value in settings.items() for word in (f"--{name}", str(value))]
        return ["redis-server", *words]

    def answers(self):
        try:
            with redis.Redis.from_url(self.url, retry=None) as client:
                return client.ping()
        except redis.RedisError:
            return False
