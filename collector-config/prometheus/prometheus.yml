# Nothing is scraped: the Collector pushes OTLP, which needs --web.enable-otlp-receiver.
global:
  evaluation_interval: 30s

otlp:
  # service.name becomes `job` and service.instance.id becomes `instance` without being listed.
  promote_resource_attributes: [service.version]

storage:
  tsdb:
    # The Collector retries, so samples can come late.
    out_of_order_time_window: 30m

rule_files:
  - rules/*.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]
