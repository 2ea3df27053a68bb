"""`pcgbandit doctor`."""

import textwrap

import typer


def doctor() -> None:
    """Check OpenFOAM, the compiler, the library, MPI and the server with real solves."""
    from pcgbandit_server.foam.install.doctor import examine

    healthy = True
    for finding in examine():
        verdict = {True: "ok", False: "FAILED", None: "skipped"}[finding.ok]
        text = finding.detail + (f"\nTo mend it: {finding.remedy}" if finding.remedy else "")
        print(f"{verdict:8}{finding.part:10}{textwrap.indent(text, ' ' * 18).strip()}", flush=True)
        healthy &= bool(finding.ok)
    raise typer.Exit(0 if healthy else 1)
