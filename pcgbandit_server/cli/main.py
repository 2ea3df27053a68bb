"""The `pcgbandit` command: the list of its subcommands, and how they fail."""

import gc
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from pcgbandit_server.cli import doctor, inspect, install, neural, relax, run, serve, switch
from pcgbandit_server.errors import UserError


class Commands(TyperGroup):
    """Shows what the user can mend as a message, without a traceback."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Typer ends quietly, as `| head` expects.
        except (UserError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(1) from None


app = typer.Typer(
    cls=Commands,
    help="A linear solver for OpenFOAM that learns its preconditioner as it runs.",
    no_args_is_help=True,
    context_settings={"max_content_width": 100, "help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.callback()
def pause_garbage_collection(context: typer.Context) -> None:
    """Parsed dictionaries and stored events are very many small objects, and none is garbage."""
    if context.invoked_subcommand in ("enable", "pin", "disable", "inspect"):
        gc.disable()
        context.call_on_close(gc.enable)


app.command()(install.install)
app.command()(install.env)
app.command()(run.run)
app.command()(run.compare)
app.command()(run.cases)
app.command()(doctor.doctor)
app.command()(serve.serve)
app.command()(serve.keys)
app.command()(switch.enable)
app.command()(switch.pin)
app.command()(switch.disable)
app.command()(inspect.inspect)
app.command()(inspect.suite)
app.command()(relax.relax)
app.add_typer(neural.app, name="neural")
