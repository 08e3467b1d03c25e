"""The report as one self-contained page, and its heat map as a picture."""

from otel_handoff._reports.html.heat_map import heat_map_svg
from otel_handoff._reports.html.page import LiveParts, Report

__all__ = ["LiveParts", "Report", "heat_map_svg"]
