# The whole stack, with the demo as traffic. Open http://localhost:3000. See docs/stack.md.
# The backends ask for no password, so every port is published on 127.0.0.1 only.
name: otel-handoff

x-collector: &collector
  image: otel/opentelemetry-collector-contrib:0.159.0
  volumes:
    - ./collector-config/otelcol:/etc/otelcol:ro

x-otlp: &otlp
  OTEL_EXPORTER_OTLP_PROTOCOL: http/protobuf
  OTEL_METRIC_EXPORT_INTERVAL: "10000"

x-demo: &demo
  build: .
  init: true
  command: [demo, --forever, --rate, "1"]

x-serve: &serve
  build: .
  profiles: [serve]
  # The two replicas differ only in name, so they share one list of allowed hosts.
  command: >-
    serve --host 0.0.0.0 --port 4318 --grpc-port 4317 --split-sessions --allow-unauthenticated
    --allow-host serve-1 --allow-host serve-2 --allow-host localhost
    --grace 10 --forward http://collector:4318
  environment:
    <<: *otlp
    OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: http://collector:4318/v1/metrics
  stop_grace_period: 30s
  depends_on: [collector]

services:
  collector:
    <<: *collector
    command: [--config=/etc/otelcol/default.yaml]
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    depends_on: [jaeger, prometheus]

  jaeger:
    image: jaegertracing/jaeger:2.20.0
    ports:
      - 127.0.0.1:16686:16686

  prometheus:
    image: prom/prometheus:v3.14.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.enable-otlp-receiver
      - --web.external-url=http://localhost:9090
      - --enable-feature=exemplar-storage
    volumes:
      - ./collector-config/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:9090:9090
    depends_on: [alertmanager]

  alertmanager:
    image: prom/alertmanager:v0.34.0
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:9093
      - --cluster.listen-address=
    volumes:
      - ./collector-config/alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager
    ports:
      - 127.0.0.1:9093:9093

  grafana:
    image: grafana/grafana:13.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/matrix.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ./collector-config/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./collector-config/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./collector-config/grafana/dashboards:/etc/grafana/dashboards:ro
    ports:
      - 127.0.0.1:3000:3000
    depends_on: [prometheus, jaeger]

  demo:
    <<: *demo
    environment:
      <<: *otlp
      OTEL_SERVICE_NAME: demo
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
    depends_on: [collector]

  # `docker compose --profile serve up` adds whole-trace verdicts: balancer -> two replicas -> collector.
  balancer:
    <<: *collector
    profiles: [serve]
    command: [--config=/etc/otelcol/default.yaml, --config=/etc/otelcol/load-balancing.yaml]
    ports:
      - 127.0.0.1:14317:4317
      - 127.0.0.1:14318:4318
    depends_on: [serve-1, serve-2]

  serve-1:
    <<: *serve
    ports:
      - 127.0.0.1:8001:4318

  serve-2:
    <<: *serve
    ports:
      - 127.0.0.1:8002:4318

  demo-served:
    <<: *demo
    profiles: [serve]
    environment:
      <<: *otlp
      OTEL_SERVICE_NAME: demo-served
      OTEL_EXPORTER_OTLP_ENDPOINT: http://balancer:4318
      OTEL_HANDOFF_COUNTERS: "false"
    depends_on: [balancer]

volumes:
  prometheus:
  alertmanager:
