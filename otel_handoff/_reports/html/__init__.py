"""The report as one self-contained page, and its heat map as a picture.

`page` fills the templates in `assets` from a matrix, with `flow` and `layers` for the graph. The panel is drawn in the
browser from JSON: `cell_data` for a cell, and `run_data` for each run that `run_lists` keeps.
"""

from otel_handoff._reports.html.heat_map import heat_map_svg
from otel_handoff._reports.html.page import LiveParts, Report

__all__ = ["LiveParts", "Report", "heat_map_svg"]
