import os

import pytest
from hypothesis import HealthCheck, settings

from tests.chromium import launch

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A developer's own telemetry settings must not send the tests' spans anywhere.
for name in [name for name in os.environ if name.startswith("OTEL_")]:
    del os.environ[name]


@pytest.fixture(scope="module")
def browser():
    """It ends with its module, since Playwright keeps an event loop running that other tests would meet."""
    sync_api = pytest.importorskip("playwright.sync_api")
    sync_api.expect.set_options(timeout=30_000)
    with sync_api.sync_playwright() as playwright:
        browser = launch(playwright)
        yield browser
        browser.close()
