"""What `otel-handoff stack` writes: the Compose file, Collector configs, dashboards, rules and runbooks.

They live at the repository's root, and the build copies them into the wheel. `shipped_files` reads them from either
place. `variants` rewrites them for a team's backends, as text, so that the base install needs no YAML or Grafana
library. `stack_folder` writes the result and spares what the user has edited. `trace_links` defines every link to a
trace backend, for `variants` and for the generator in `scripts/dashboards`.
"""
