"""Runs in, reports out: the matrix and its views, as text, JSON, CSV, HTML and SVG, and comparisons."""
