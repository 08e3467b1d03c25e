"""Gets spans from an app that has no tracing code, without changing what the app's own backends receive.

`framework_switch` waits, through `import_watch`, until the app imports a library in the table of `frameworks`. It then
calls that library's instrumentor or its `built_in_tracing`, and gives it a `gated_provider`. The spans from that
provider carry a mark, by which `span_gate` keeps them or their content from the app's exporters. Where one of the
`vendors` already traces a call, no second span is made; for LangChain, `langchain_tracers` decides that call by call.
`framework_parents` finds the span that is open in a framework that never makes its spans current.

`otel-handoff run` puts `site/` on the path, whose sitecustomize starts `run_recorder` in each Python process.
"""
