# Every threshold of the alerts in alerts.yml. Edit a number and reload Prometheus. Load both files.
# Counts are per 15 minutes, and summed over all processes of a service.
groups:
  - name: otel-handoff-thresholds
    rules:
      # The share of a transition's traffic, or of a workflow's runs, that may fail.
      - record: handoff:threshold:failure_rate
        expr: 0.2
      # No rate is believed on less traffic than this, nor on fewer failures.
      - record: handoff:threshold:min_traffic
        expr: 20
      - record: handoff:threshold:min_failures
        expr: 5

      # A transition that never reaches min_traffic is judged over 6 hours, against this share.
      - record: handoff:threshold:rare_failure_rate
        expr: 0.5

      # A transition is worse than its past if it fails this many times as often as in the day before,
      - record: handoff:threshold:regression_factor
        expr: 2
      # and by more standard deviations than chance explains,
      - record: handoff:threshold:regression_sigmas
        expr: 4
      # and often enough to matter,
      - record: handoff:threshold:regression_min_rate
        expr: 0.02
      # and that day had this much traffic in all.
      - record: handoff:threshold:regression_min_past_traffic
        expr: 100

      # The share of a state's steps that may fail and then be healed or absorbed.
      - record: handoff:threshold:absorbed_rate
        expr: 0.25

      # The share of a transition's traffic that may end in an error which is caught and never healed.
      - record: handoff:threshold:swallowed_rate
        expr: 0.2

      # The failed outcomes, such as a thumbs-down, that a workflow may get for each of its runs.
      - record: handoff:threshold:failed_outcome_rate
        expr: 0.1

      # The number of findings that raises an alert.
      - record: handoff:threshold:duplicate_effects
        expr: 1
      - record: handoff:threshold:loops
        expr: 1

      # Losses of one kind raise an alert at this number, if there are also this many for each run.
      - record: handoff:threshold:min_losses
        expr: 10
      - record: handoff:threshold:losses_per_run
        expr: 0.01

      # The number of requests that `serve` refuses for one reason before an alert is raised.
      - record: handoff:threshold:refusals
        expr: 1

      # A service is missed only if it reported for this share of the day before it stopped.
      - record: handoff:threshold:steady_share
        expr: 0.95

      # How long an item on a desk may wait for a person.
      - record: handoff:threshold:desk_wait_seconds
        expr: 3600
