"""Options that several commands share."""

from typing import Annotated

import typer

Fields = Annotated[
    list[str] | None,
    typer.Option(metavar="NAMES", help="Switch only these fields, such as p,U. Default: all."),
]


def field_names(fields: list[str] | None) -> list[str]:
    names = [name.strip('"') for text in fields or () for name in text.replace(",", " ").split()]
    if fields and not names:
        raise typer.BadParameter("name at least one field", param_hint="--fields")
    return names
