"""The speed-ups as a picture: a bar for each workload and peer, with the range over the rounds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from bench.result import Result


def write(results: Mapping[str, Result], peers: Sequence[str], title: str, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(
        figsize=(8, 1.2 + 0.2 * len(results) * (len(peers) + 0.5)), layout="constrained"
    )
    axes = figure.subplots()
    height = 1 / (len(peers) + 0.5)
    longest = 1.0
    for place, peer in enumerate(peers):
        rows = {
            row + (place - (len(peers) - 1) / 2) * height: ratios
            for row, result in enumerate(results.values())
            if (ratios := result.speed_ups(peer))
        }
        if not rows:
            continue
        middles = [median(ratios) for ratios in rows.values()]
        longest = max(longest, *middles)
        spread = [
            [abs(end(ratios) - median(ratios)) for ratios in rows.values()] for end in (min, max)
        ]
        axes.barh(list(rows), middles, height, xerr=spread, label=peer, error_kw={"lw": 0.6})
    # One stray round of a peer's must not flatten every bar.
    axes.set_xlim(0, 1.2 * longest)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(results)), list(results))
    axes.invert_yaxis()
    axes.set_xlabel("plait's speed-up: the median and the range over the rounds")
    axes.set_title(title, fontsize=10)
    figure.legend(loc="outside lower center", ncols=len(peers), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "plait"}):
        figure.savefig(path)
