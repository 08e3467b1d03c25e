"""One module per instrumentation, each with a `DIALECT`: what its spans mean."""
