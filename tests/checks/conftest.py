import pytest

pytest.register_assert_rewrite("tests.live.rig")

from tests.live.rig import make_rig, no_providers, rig  # noqa: E402, F401
