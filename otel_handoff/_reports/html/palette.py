"""The heat scale. It changes in lightness all the way, so it reads in grey and with any colour blindness."""

from bisect import bisect_right

LIGHT = ("#f3f1ed", "#fdeccb", "#fbd596", "#f6b05a", "#e98531", "#b9500f", "#7c2d0c")
LIGHT_INK = ("#6b675f", "#2b1a08", "#2b1a08", "#2b1a08", "#2b1a08", "#ffffff", "#ffffff")
DARK = ("#26282d", "#453222", "#6b4220", "#9a551b", "#d67f28", "#f4ad55", "#ffdc9e")
DARK_INK = ("#a3a5ab", "#f7eee2", "#f7eee2", "#ffffff", "#1c1206", "#1c1206", "#1c1206")

RATE_STEPS = (0.01, 0.025, 0.05, 0.1, 0.25)
"""Rates have a fixed scale, so that a colour means the same in every report."""


def rate_shade(rate: float | None) -> int:
    return bisect_right(RATE_STEPS, rate) + 1 if rate else 0


def css() -> str:
    """`c3` is a count's shade and `r3` a rate's; the heat map takes one or the other."""
    return "".join(
        f".{kind}{index}{{--{kind}-fill:light-dark({LIGHT[index]},{DARK[index]});"
        f"--{kind}-ink:light-dark({LIGHT_INK[index]},{DARK_INK[index]})}}\n"
        for kind in "cr"
        for index in range(len(LIGHT))
    )
