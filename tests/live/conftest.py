from tests.live.rig import make_rig, no_providers, rig  # noqa: F401
