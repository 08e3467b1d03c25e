"""Switches the frameworks' own tracing on, and sets a process up for `otel-handoff run`."""
