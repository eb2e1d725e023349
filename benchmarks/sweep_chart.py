"""A bar chart of speed-ups by family and target, on a logarithmic scale."""

from math import ceil, log2

COLOURS = ("#1f5fa8", "#4c9be0", "#9cc8f0", "#d9822b", "#5a9e5a", "#8a6bb8")
LEFT, TOP, HEIGHT, BAR, GAP = 44, 40, 240, 14, 22


def text(x, y, words, anchor="middle"):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def draw(means):
    """`means` holds, by target, the speed-up of each family."""
    families = sorted({family for each in means.values() for family in each})
    doublings = ceil(log2(max(ratio for each in means.values() for ratio in each.values())))
    pitch, base = BAR * len(means) + GAP, TOP + HEIGHT
    width, parts = LEFT + pitch * len(families) + GAP, []
    for step in range(doublings + 1):
        y = base - HEIGHT * step / doublings
        parts.append(f'<path d="M{LEFT} {y:.0f}H{width - GAP}" stroke="#ddd"/>')
        parts.append(text(LEFT - 6, y + 4, f"{2**step}x", "end"))
    for column, family in enumerate(families):
        parts.append(text(LEFT + pitch * (column + 0.5), base + 18, family))
    for n, (target, ratios) in enumerate(means.items()):
        parts.append(f'<g fill="{COLOURS[n % len(COLOURS)]}">')
        parts.append(f'<rect x="{LEFT + 90 * n}" y="12" width="12" height="12"/>')
        for family, ratio in ratios.items():
            x = LEFT + GAP / 2 + pitch * families.index(family) + BAR * n
            rise = HEIGHT * log2(ratio) / doublings
            top = base - max(rise, 0)
            parts.append(
                f'<rect x="{x:.0f}" y="{top:.0f}" width="{BAR}" height="{abs(rise):.0f}"/>'
            )
        parts += ["</g>", text(LEFT + 90 * n + 17, 22, target, "start")]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{base + 30}"'
            ' font-family="sans-serif" font-size="13">',
            "<title>Speed-up over LLVM 22, by family and target</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )
