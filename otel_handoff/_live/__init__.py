"""What runs inside the app: the processor, sampler, exporters, counters and their set-up."""
