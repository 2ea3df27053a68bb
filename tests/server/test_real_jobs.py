"""Real solvers against the real server, with CURVE."""

import shutil

from pcgbandit_server import report
from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.service.keys import admit


def test_the_right_key_learns_and_a_wrong_one_is_explained_on_both_sides(foam, serve, folder):
    right, wrong = admit(folder / "ours", "client"), admit(folder / "theirs", "client")
    server, address = serve("--address", "tcp://127.0.0.1:*", "--keys", folder / "ours")
    prepared = prepare(
        foam, "incompressible/icoFoam/cavity/cavity", folder / "case", steps=400, fields=["p"]
    )

    def run(key):
        case = shutil.copytree(prepared, key.parent / "case")
        variables = {"PCGBANDIT_SERVER": address, "PCGBANDIT_KEYS": str(key)}
        log = solve(foam, case, variables | {"PCGBANDIT_AUDIT": "PCGBandit"}, limit=60).log
        audit = read_audit(case)
        assert len(audit) == 800 and not any(each.missed for each in audit)
        said = [line for line in log.read_text().splitlines() if "server" in line]
        return report.load(case).bandits[0].learning, " ".join(said)

    assert run(right) == (True, "")
    learning, said = run(wrong)
    assert not learning and "key" in said
    assert "keys do not fit" in server.stderr.readline()
