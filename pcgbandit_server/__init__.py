"""PCGBandit: a linear solver that learns its preconditioner as it runs."""

TYPE_CHECKING = False  # Not typing's, which the private server would wait for
if TYPE_CHECKING:
    from pcgbandit_server.sparse.drop_in import cg
    from pcgbandit_server.sparse.dumps import read_systems
    from pcgbandit_server.sparse.relaxation.solver import RelaxedSolver
    from pcgbandit_server.sparse.solver import BanditSolver

__all__ = ["BanditSolver", "RelaxedSolver", "cg", "read_systems"]
_MODULES = {
    "BanditSolver": "solver",
    "RelaxedSolver": "relaxation.solver",
    "cg": "drop_in",
    "read_systems": "dumps",
}


def __getattr__(name: str) -> object:
    """Import SciPy only for those who use it."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.sparse.{_MODULES[name]}"), name)
