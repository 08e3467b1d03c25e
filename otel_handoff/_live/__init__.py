"""What runs inside the app. No exception leaves it: `losses` logs each trouble once and counts it every time.

Judging: `processor` sees each span start and end. `open_runs` knows which run it belongs to, `tagger` reads and tags
it, and `tracker` holds the run's records. `run_closer` judges the run, writes `verdict_span` and adds to `counters`.

Set-up: `setup` holds `instrument()`, which makes one `installation`. That joins the app's tracer provider or builds
one, and `zero_code` switches the frameworks' own tracing on.

Spans out: `delivery` queues them and `exporter` strips them, for the `trace_directory` or the `backends` that the
OTEL_* variables name. `sampler` keeps unsampled spans visible, and `tail_buffer` holds them in case their run fails.

Counters out: `meter_publishing` puts them on a meter provider, and `scraping` on the app's own `/metrics`.

Only `sdk_internals` and `sdk_patches` use OpenTelemetry's private names.
"""
