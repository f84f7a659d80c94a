from tests.web.conftest import signed_in, with_token  # noqa: F401
