"""Draws the ratios that compare.py printed: `python chart.py < output.txt > ../docs/speed.svg`."""

import math
import re
import sys

LEFT, WIDTH, ROW, TOP = 160, 460, 22, 44
TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100]


def position(ratio):
    return LEFT + WIDTH * math.log(ratio / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])


def chart(rows):
    bottom, level = TOP + ROW * len(rows), position(1)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 50}" '
        f'height="{bottom + 26}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="22" font-size="14">Speed as a multiple of the best of '
        "TensorFlow's three set-ups (log scale)</text>",
    ]
    for tick in TICKS:
        x, colour = position(tick), "#555" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x:.0f} {TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{x:.0f}" y="{bottom + 16}" text-anchor="middle">{tick}x</text>')
    for index, (name, ratio) in enumerate(rows):
        y, (start, end) = TOP + ROW * index, sorted([level, position(ratio)])
        colour = "#2b6cb0" if ratio >= 1 else "#c05621"
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{name}</text>',
            f'<path d="M{start:.0f} {y + 9}H{end:.0f}" stroke="{colour}" stroke-width="15"/>',
            f'<text x="{end + 5:.0f}" y="{y + 13}">{ratio:.3g}x</text>',
        ]
    return "\n".join([*parts, "</svg>"])


if __name__ == "__main__":
    found = re.findall(r"^(\w+) .*\| ([\d.]+)x, target", sys.stdin.read(), re.MULTILINE)
    print(chart([(name, float(ratio)) for name, ratio in found]))
