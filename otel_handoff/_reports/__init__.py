"""Runs in, reports out. Runs are counted as they stream by, so memory does not grow with their number.

`matrix` counts runs into `cells`, as seen through a `zoom`, and groups their failures into `workstreams`. `terminal`,
`matrix_csv` and `html` show it; they share the rows and columns of `grid` and the words of `phrases`.

One run is read through `run_view`, which puts in order what `run_story` finds that each step said, with `payload_text`
for payloads and `earlier_turns` for the turns before it. `run_tree` prints it, and `run_json` gives it as JSON.

`cell_samples` keeps what `explanation` needs to say why a cell fails, and `explanation_text` words that.

The other reports stand alone: `session_timeline`, `comparison`, `gate_rules` with `gate_output`, and `inference` with
its two helpers. Users' text goes out through `plain`, and into CSV through `spreadsheet`.
"""
