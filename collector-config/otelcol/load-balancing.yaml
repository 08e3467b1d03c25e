# Sends all spans of one trace to the same `otel-handoff serve` replica, which judges the trace and forwards it.
# Needs the contrib distribution, and goes on top of the default:
#   otelcol-contrib --config=default.yaml --config=load-balancing.yaml
exporters:
  load_balancing:
    routing_key: traceID
    protocol:
      # Each replica has its own queue, so a batch that is refused goes to the same replica again.
      otlp:
        timeout: 10s
        tls:
          insecure: true
        retry_on_failure:
          enabled: true
          max_elapsed_time: 5m
        sending_queue:
          enabled: true
          sizer: bytes
          queue_size: 268435456
          # The balancer parts a request by replica. This joins the parts, and keeps them under serve's --max-request.
          batch:
            sizer: bytes
            flush_timeout: 200ms
            min_size: 1048576
            max_size: 16777216
    resolver:
      # In Kubernetes, use the `dns` or `k8s` resolver on a headless service.
      static:
        hostnames:
          - serve-1:4317
          - serve-2:4317

service:
  pipelines:
    traces:
      exporters: [load_balancing]
