"""A bar chart of the speed-ups over LiteRT, as SVG."""

import math
from html import escape

import report
from speed import Result

COLOURS = ("#2a6f97", "#e08e45", "#5a9e6f", "#9b5de5")
LEFT, TOP, UNIT, BAR = 190, 46, 120, 9


def draw(results: dict[int, list[Result]]) -> str:
    """`results` has the same models for each thread count."""
    models = [result.model for result in next(iter(results.values()))]
    most = math.ceil(max(result.over_litert for series in results.values() for result in series))
    pitch = BAR * len(results) + 8
    width, bottom = LEFT + UNIT * most + 50, TOP + pitch * len(models)
    parts = [f'<rect width="{width}" height="{bottom + 28}" fill="white"/>']
    for tick in range(most + 1):
        x = LEFT + UNIT * tick
        parts.append(f'<path d="M{x} {TOP - 6}V{bottom}" stroke="{"#444" if tick == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{tick}x</text>')
    for row, model in enumerate(models):
        parts.append(
            f'<text x="{LEFT - 8}" y="{TOP + pitch * row + pitch // 2}" text-anchor="end">{escape(model)}</text>'
        )
    parts.append(f'<text x="{LEFT - 8}" y="24" text-anchor="end" font-weight="bold">Speed over LiteRT</text>')
    for place, (threads, series) in enumerate(results.items()):
        colour = COLOURS[place % len(COLOURS)]
        label = report.threads(threads)
        parts.append(f'<text x="{LEFT + 10 + 90 * place}" y="24" fill="{colour}">&#9632; {label}</text>')
        for row, result in enumerate(series):
            y, length = TOP + pitch * row + BAR * place, round(UNIT * result.over_litert)
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{length}" height="{BAR - 1}" fill="{colour}"/>')
    size = f'width="{width}" height="{bottom + 28}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"]
    )
