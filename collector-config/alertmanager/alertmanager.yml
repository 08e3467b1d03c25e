route:
  receiver: ticket
  # One outage that breaks many transitions makes one notification.
  group_by: [alertname, job, service_name, handoff_workflow]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # A provider's trouble makes one notification, whichever services and workflows meet it.
    - matchers: [handoff_origin = model]
      group_by: [handoff_origin]
      routes:
        - matchers: [severity = critical]
          receiver: page
          repeat_interval: 4h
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
  - source_matchers: [alertname = HandoffModelFailing]
    target_matchers: [alertname != HandoffModelFailing, handoff_origin = model]
    equal: [job, service_name]
  - source_matchers: [alertname = HandoffModelFailing]
    target_matchers: [alertname = HandoffOutcomesFailing]
    equal: [job, service_name]
  - source_matchers: [alertname = HandoffTransitionFailing]
    target_matchers: ['alertname =~ "HandoffTransitionRegressed|HandoffErrorsSwallowed"']
    equal: [job, service_name, handoff_workflow, handoff_from, handoff_to]
  - source_matchers: [alertname = HandoffErrorsSwallowed]
    target_matchers: [alertname = HandoffFaultsAbsorbed]
    equal: [job, service_name, handoff_workflow, handoff_to]
  - source_matchers: [alertname = HandoffTransitionFailing]
    target_matchers: [alertname = HandoffRunsFailing]
    equal: [job, service_name, handoff_workflow]
  - source_matchers: [alertname = HandoffRunsFailing]
    target_matchers: [alertname = HandoffOutcomesFailing]
    equal: [job, service_name, handoff_workflow]
