"""A model as labeller. Only `endpoint` and `judging` need the `judge` extra."""
