"""The drill: a scheduling agent is killed while it books a week, and another takes over."""
