# Keeps every trace that has a verdict span, and one in twenty of the rest. The counters are not sampled.
# Needs the contrib distribution, and goes on top of the default:
#   otelcol-contrib --config=default.yaml --config=tail-sampling.yaml
processors:
  memory_limiter:
    limit_mib: 2000
  tail_sampling:
    # Counted from a trace's first span, and the verdict is its last. Keep this above your longest run.
    decision_wait: 5m
    # Keep this above decision_wait in seconds times the traces per second, or traces are dropped undecided.
    num_traces: 50000
    decision_cache:
      sampled_cache_size: 100000
    policies:
      - name: verdicts
        type: string_attribute
        string_attribute:
          key: handoff.kind
          values: [verdict]
      - name: healthy-sample
        type: probabilistic
        probabilistic:
          sampling_percentage: 5

service:
  pipelines:
    traces:
      processors: [memory_limiter, tail_sampling]
