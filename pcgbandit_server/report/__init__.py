"""What a run learned, as objects, tables and pages. See docs/results.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .export import to_json, write_csv
    from .loading import load
    from .page import write_page, write_picture, write_suite_page
    from .results import Results
    from .suite import break_even_step, rank_contenders, read_timings
    from .terminal import print_suite, print_table, watch

__all__ = [
    "Results",
    "break_even_step",
    "load",
    "print_suite",
    "print_table",
    "rank_contenders",
    "read_timings",
    "to_json",
    "watch",
    "write_csv",
    "write_page",
    "write_picture",
    "write_suite_page",
]


def __getattr__(name: str) -> Any:
    """Import on first use, lightest module first: Matplotlib alone takes half a second."""
    if name in __all__:
        for module in ["results", "suite", "loading", "export", "terminal", "page"]:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
