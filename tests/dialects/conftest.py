from tests.live.conftest import make_rig, no_providers  # noqa: F401
