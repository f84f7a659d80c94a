from functools import lru_cache

from django.contrib.staticfiles import storage


class StaticFilesStorage(storage.StaticFilesStorage):
    """Works out each file's address once, since every page asks for a score of them."""

    def __init__(self) -> None:
        super().__init__()
        self.url = lru_cache(maxsize=256)(self.url)  # type: ignore[method-assign]
