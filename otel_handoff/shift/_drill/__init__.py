"""The drill: a scheduling agent is killed while it books a week, and another takes over.

`trial` runs the `agents` as real processes, once with a desk and once without, and `week` scores the calendar that each
pair leaves.
"""
