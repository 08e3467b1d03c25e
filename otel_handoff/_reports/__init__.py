"""Runs in, reports out. Runs are counted as they stream by, so memory does not grow with their number.

`matrix` counts runs into `cells`, as seen through a `zoom`, and groups their failures into `workstreams`. `terminal`,
`matrix_csv` and `html` show it; they share the rows and columns of `grid` and the words of `phrases`.

The other reports stand alone: `run_tree` for one run, `session_timeline`, `comparison`, `gate_rules` with
`gate_output`, and `inference` with its two helpers. Users' text goes out through `plain`, and into CSV through
`spreadsheet`.
"""
