"""A release that is later than any we know is tried before it is trusted."""

import pytest

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install import doctor, installation, openfoam

pytestmark = pytest.mark.either_fork


def test_it_must_pass_a_trial_once(foam, monkeypatch, capsys):
    monkeypatch.setitem(openfoam.KNOWN, foam.openfoam.org, range(1, 2))
    (foam.folder / "proven").unlink(missing_ok=True)
    with monkeypatch.context() as broken:
        for files in (doctor.FILES, doctor.ORG_FILES):
            broken.setitem(files, "system/fvSchemes", "")
        with pytest.raises(UserError, match="a trial on it failed"):
            installation.ensure_installed()
    installation.ensure_installed()
    assert "solves met their tolerance" in capsys.readouterr().err
    installation.ensure_installed()
    assert not capsys.readouterr().err
