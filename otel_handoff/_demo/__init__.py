"""A small support agent with seeded faults. `agent.py` is the part to copy."""
