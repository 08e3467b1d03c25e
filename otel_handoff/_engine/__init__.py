"""The verdict rules: records in, runs out. There is no SDK, I/O, clock or thread here.

A trace goes through these modules in order:

1. `partition` splits its records into runs.
2. `tree` makes a run's steps, and hangs everything else on them. `steps` has the step itself.
3. `order` gives each step its predecessor, with `attempts` for retries and fallbacks.
4. `error_paths` follows each error upward, and says whether it was healed or absorbed.
5. `problems` runs the checks and gives what they find its level. `blame` says whose a bad payload is.
6. `faults` puts each fault on a pair, and `verdict` picks the result and the first failure.
7. `counts` says what the run adds to the counters.

Steps 2, 3 and the checks on one step need only the past. So the live tracker calls the same code as each span ends.
"""
