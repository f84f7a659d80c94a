from tests.changes.conftest import lab
from tests.web.conftest import signed_in, with_token

__all__ = ["lab", "signed_in", "with_token"]
