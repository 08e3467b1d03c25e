"""`python -m otel_handoff`."""

from otel_handoff._cli import main

if __name__ == "__main__":
    main(prog_name="otel-handoff")
