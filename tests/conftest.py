import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A developer's own telemetry settings must not send the tests' spans anywhere.
for name in [name for name in os.environ if name.startswith("OTEL_")]:
    del os.environ[name]
