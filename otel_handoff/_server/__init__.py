"""The OTLP receiver behind `otel-handoff serve`. It needs the `serve` extra.

A request comes in `over_http` or `over_grpc`, and the `worker` queues it or gives one of the `refusals`. `intake` turns
it into records, under load in other processes. From there on one thread does everything, through the `receiver`:

1. Each span joins its trace's group (`trace_groups`), which `trace_memory` holds.
2. `schedule` decides when a group has waited long enough for more spans.
3. `trace_closer` judges it. The runs go to the `live_page`, their `first_verdicts` to the `service_counters`, and the
   `held_spans` through `outgoing` to the directory and the `forwarder`.

A late span opens its group again. That corrects the page, but not the counters, which cannot go down. `feedback` joins
late outcomes to their runs, and `restore` reads the directory back after a start. `limits` bounds all of it.
"""
