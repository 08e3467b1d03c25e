"""The OTLP receiver behind `otel-handoff serve`. It needs the `serve` extra."""
