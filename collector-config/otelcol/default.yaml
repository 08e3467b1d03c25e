# Takes OTLP from the apps, and sends spans to Jaeger and counters to Prometheus. Core components only.
receivers:
  otlp:
    protocols:
      # All interfaces of the container. Outside a container, name the one address that the apps use.
      grpc:
        endpoint: 0.0.0.0:4317
      http:
        endpoint: 0.0.0.0:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 400
  batch:
    send_batch_size: 512
    send_batch_max_size: 1024

exporters:
  otlp_http/jaeger:
    endpoint: http://jaeger:4318
  otlp_http/prometheus:
    endpoint: http://prometheus:9090/api/v1/otlp

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp_http/jaeger]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp_http/prometheus]
