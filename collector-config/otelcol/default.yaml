# Takes OTLP from the apps, and sends spans to Jaeger and counters to Prometheus. Core components only.
receivers:
  otlp:
    protocols:
      # All interfaces of the container. Outside a container, name the one address that the apps use.
      # Both take 64 MiB, as OTLP recommends. An SDK's batch of 512 spans with 40 kB prompts is past either default.
      grpc:
        endpoint: 0.0.0.0:4317
        max_recv_msg_size_mib: 64
      http:
        endpoint: 0.0.0.0:4318
        max_request_body_size: 67108864

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1000

# The exporters batch by bytes, which the `batch` processor cannot do. An OTLP receiver takes 20 MiB a request.
exporters:
  otlp_http/jaeger:
    endpoint: http://jaeger:4318
    sending_queue: &queue
      sizer: bytes
      queue_size: 268435456
      batch:
        sizer: bytes
        flush_timeout: 200ms
        min_size: 1048576
        # A single span that is larger than this is dropped.
        max_size: 16777216
  otlp_http/prometheus:
    endpoint: http://prometheus:9090/api/v1/otlp
    sending_queue: *queue

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/jaeger]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/prometheus]
