route:
  receiver: ticket
  # One outage that breaks many transitions makes one notification.
  group_by: [alertname, job, handoff_workflow]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [severity = critical]
      receiver: page
      repeat_interval: 4h

# Nothing is sent until a receiver has an integration, such as:
#   webhook_configs:
#     - url: https://example.com/hook
receivers:
  - name: page
  - name: ticket

# A hotspot is reported once, under the alert that says most.
inhibit_rules:
  - source_matchers: [alertname = HandoffTransitionFailing]
    target_matchers: [alertname = HandoffTransitionRegressed]
    equal: [job, handoff_workflow, handoff_from, handoff_to]
  - source_matchers: [alertname = HandoffTransitionFailing]
    target_matchers: [alertname = HandoffRunsFailing]
    equal: [job, handoff_workflow]
