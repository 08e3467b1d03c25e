"""Labels: a person's or a model's answer to "where did this run break?".

A `label` is one answer about one run. `label_reader` makes labels of a file: `text` decodes it, `tables` finds its
rows, `columns` knows the headings and `vocabulary` the spellings of a state. `apply` matches labels to runs by id, and
lets the one that stands override the run's verdict; `followed` does that for a command that keeps running.

Two labellers write them, both through `store` and its `label_writer`: the `page`, for a person, and the `judge`, for
a model. Both are shown a run as `_reports.run_view` tells it. `evidence` says which runs they are asked about and what
they may answer, and `step_order` which pairs cannot be. `calibration` measures how far two labellers agree,
and `calibration_text` prints that.
"""
