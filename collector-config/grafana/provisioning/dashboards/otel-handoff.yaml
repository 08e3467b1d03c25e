apiVersion: 1
providers:
  - name: otel-handoff
    folder: Agent handoffs
    type: file
    options:
      path: /etc/grafana/dashboards
