"""The labelling page: a worklist of runs, a loopback server, and the static files that it serves."""
