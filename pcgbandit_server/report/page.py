"""Self-contained pages, with no scripts and no links, and a picture of the distributions."""

import base64
import io
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from pcgbandit_server.errors import UserError

from . import charts, findings, overlays, speedup, wording
from .results import Results
from .suite import Suite

CHARTED_BANDITS = 16
PICTURE_TYPES = (".png", ".svg", ".pdf")
_STYLE: list[Any] = ["default", charts.STYLE]  # whatever the user's matplotlibrc says

logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)


def write_page(results: Results, path: str | os.PathLike[str], refresh: bool = False) -> None:
    """With `refresh`, an open page reloads itself every few seconds."""
    _render(
        "results.html",
        path,
        results=results,
        name=results.comparison.case if results.comparison else results.case.resolve().name,
        plots=charts.BanditCharts(results),
        charted=CHARTED_BANDITS,
        refresh=refresh,
        findings=findings,
        overlays=overlays,
        speedup=speedup,
    )


def write_suite_page(suite: Suite, path: str | os.PathLike[str]) -> None:
    _render("suite.html", path, suite=suite)


def write_picture(results: Results, path: str | os.PathLike[str]) -> None:
    """Each bandit's distribution over time, beside the cost of its solves."""
    if Path(path).suffix.lower() not in PICTURE_TYPES:
        raise UserError(f"Cannot draw {path}. End its name in one of {', '.join(PICTURE_TYPES)}.")
    bandits = results.bandits[:CHARTED_BANDITS]
    if not bandits:
        raise UserError(f"{results.case} has no solves to draw yet. Let it run for a few steps.")
    plots = charts.BanditCharts(results)
    with matplotlib.style.context(_STYLE):
        figure = Figure((10, 2.8 * len(bandits)), layout="constrained")
        rows = figure.subplots(len(bandits), 2, squeeze=False)
        for bandit, (left, right) in zip(bandits, rows, strict=True):
            plots.distribution(left, bandit)
            plots.seconds(right, bandit)
            name = wording.printable(bandit.name)
            left.set_title(f"{name}: probability of each arm", loc="left")
            right.set_title(f"{name}: time of each solve (x: cut short)", loc="left")
            keys = plots.legend(bandit)
            patches = [Patch(color=colour) for _, colour in keys]
            labels = [wording.printable(label) for label, _ in keys]
            right.legend(patches, labels, loc="center left", bbox_to_anchor=(1.01, 0.5))
        picture = io.BytesIO()
        figure.savefig(picture, format=Path(path).suffix[1:], dpi=150)
    _write(path, picture.getvalue())


def _chart(draw: Callable[..., None], *data: Any, size: tuple[float, float] = (5.4, 2.5)) -> str:
    """As the address of an image, which a browser keeps apart from the page."""
    width, height = size
    figure = Figure(size)
    draw(figure.add_axes((0.7 / width, 0.45 / height, 1 - 0.95 / width, 1 - 0.55 / height)), *data)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=170, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _render(template: str, path: str | os.PathLike[str], **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with matplotlib.style.context(_STYLE):
        page = environment.get_template(template).render(
            say=wording, charts=charts, chart=_chart, **values
        )
    _write(path, page.encode(errors="replace"))


def _write(path: str | os.PathLike[str], content: bytes) -> None:
    try:
        Path(path).write_bytes(content)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. Name a file in a folder that you can write to."
        ) from error
