"""Fetches whole traces from a tracing backend into a folder of OTLP JSON Lines.

Each `*_api` module knows one backend: its credentials, its paging and its limits. It is given a `Query`, asks through
a `BackendClient`, and yields spans, always all of a trace at once. The readers' formats decode the answers, so a pull
and a saved export give the same spans. `pulling` checks and strips each trace, and `pulled_folder` writes it. The
folder is the only record of what was pulled, so a pull that is stopped at any point can be run again.
"""

BACKENDS = ("jaeger", "tempo", "phoenix", "mlflow", "langfuse", "langsmith")
