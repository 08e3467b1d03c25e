"""Trace files in, spans out. Each format has a file of its own, and is known by its content."""
