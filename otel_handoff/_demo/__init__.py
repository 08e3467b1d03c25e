"""A small support agent with seeded faults. `agent.py` is the part to copy.

The `agent` is ordinary code, which calls a model and a help desk. The `driver` plays both, and the customers, from
healthy `scripts`. For a share of the turns, `planted` spoils one answer and knows the pair at which the run then fails.
`files` keeps the demo's traces apart from a user's.
"""
