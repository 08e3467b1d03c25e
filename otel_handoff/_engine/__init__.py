"""The verdict rules: records in, runs out. No SDK, I/O, clock or thread."""
