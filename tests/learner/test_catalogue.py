"""The arms, the published keywords that span them, and the priors."""

import re
from pathlib import Path

import msgpack
import pytest

from pcgbandit_server.tuning import priors
from pcgbandit_server.tuning.catalogue import ARMS, DEFAULT_ARMS, PAPER_ARMS, describe, plugin_table
from pcgbandit_server.tuning.keywords import KEYWORDS
from pcgbandit_server.tuning.plain import neighbours
from pcgbandit_server.tuning.selection import plain_algorithm, select_arms
from pcgbandit_server.tuning.settings import Settings
from pcgbandit_server.tuning.statistics import Statistics

METHODS = {arm.config["method"] for arm in ARMS.values()}
THIN = Statistics(3200, 14_400, 3200, 4, 0.0, 1e3, 0.4)
CUBE = Statistics(1e6, 7e6, 1e6, 1e4, 0.0, 2, 0.17)


def names(controls, symmetric=True, methods=METHODS):
    return [arm.name for arm in select_arms(controls, symmetric, methods, 1024)]


def guesses(statistics, ranks=1):
    """Products for a solve of three decades, for each arm that may be tried."""
    arms = priors.candidates(
        select_arms({}, True, METHODS, 1024), statistics, ranks, "GAMG", Settings()
    )
    return {
        arm.name: arm.cost + arm.iteration * max(3 * arm.per_decade, 1)
        for arm in arms
        if not arm.obstacle
    }


def test_the_table_names_distinct_arms_by_single_words():
    table = msgpack.unpackb(plugin_table())
    assert all(re.fullmatch(r"[A-Za-z][\w.+-]*", name) for name in table["arms"])
    for arms in DEFAULT_ARMS.values():
        assert len({repr(sorted(table["arms"][arm.name].items())) for arm in arms}) == len(arms)
    assert set(table["builtin"].values()) <= table["arms"].keys()
    assert table["keywords"].keys().isdisjoint(table["formerKeys"])


def test_every_keyword_is_documented():
    page = (Path(__file__).parents[2] / "docs/keywords.md").read_text()
    assert [key for key in KEYWORDS if f"`{key}" not in page] == []


def test_the_paper_has_33_arms_in_the_order_of_static():
    assert [arm.config["method"] for arm in PAPER_ARMS] == 8 * ["ict"] + ["stock"] + 24 * ["foam"]
    droptols = [arm.config["droptol"] for arm in PAPER_ARMS[:8]]
    assert droptols == pytest.approx([10 ** (k / 2 - 4) for k in range(8)])
    assert names({"arms": "paper", "static": 8}) == ["DIC"]
    assert set(names({"arms": "paper"})) < set(names({}))


@pytest.mark.parametrize(
    ("controls", "expected"),
    [
        ({"DICTune": True}, ["DIC"]),
        ({"numDroptols": 2, "minLogDroptol": -3, "DICTune": False}, ["ICT-1e-3", "ICT-1e-0.5"]),
        ({"mergeLevelsTune": [2.0], "smootherTune": False}, ["DIC", "GAMG-DICGaussSeidel-10-2"]),
        (
            {"DICTune": False, "smootherTune": ["DIC"], "directSolveCoarsestTune": ["no", "yes"]},
            ["GAMG-DIC-10-1-directSolveCoarsest0", "GAMG-DIC-10-1-directSolveCoarsest1"],
        ),
        (
            {"smootherTune": ["ICTC"], "DICTune": False},
            [f"GAMG-ICTC-10-1-droptol{value}" for value in (0.0001, 0.001, 0.01, 0.1)],
        ),
        (
            {"smootherTune": ["DIC", "DICSOR"], "minSmootherOmega": "p1p1", "DICTune": False},
            ["GAMG-DIC-10-1", "GAMG-DICSOR-10-1-omega1.1", "GAMG-DICSOR-10-1-omega1.2"],
        ),
        ({"lenHistoryTune": [0, 4]}, ["DIC", "DIC-history4"]),
        ({"arms": ["own", "DIC", "own"]}, ["own", "DIC"]),
    ],
)
def test_keywords_span_arms(controls, expected):
    assert names(controls) == expected


@pytest.mark.parametrize(
    ("controls", "message"),
    [
        ({"DICTune": False}, "no arm"),
        ({"smootherTune": ["SOR"], "minSmootherOmega": "p1p5"}, "p1p5 to p1p2 is empty"),
        ({"static": 1}, "0 to 0"),
        ({"arms": ["amgg"]}, "amgg"),
        ({"numDroptols": 64, "lenHistoryTune": list(range(16))}, "more than 1024"),
    ],
)
def test_impossible_keywords_say_why(controls, message):
    with pytest.raises(ValueError, match=message):
        names(controls)


def test_asymmetric_matrices_get_their_own_arms_whatever_the_keywords():
    for controls in ({}, {"arms": "paper"}, {"arms": ["DIC"]}, {"numDroptols": 8, "static": 3}):
        assert names(controls, symmetric=False) == [arm.name for arm in DEFAULT_ARMS[False]]
        assert plain_algorithm(controls, False) is None


def test_a_smoother_gives_way_only_to_arms_that_keep_bounds():
    offered = {arm.name for arm in select_arms({}, False, METHODS, 1024, "smoothSolver")}
    assert {"own", "smoothSolver-GaussSeidel"} <= offered
    assert offered.isdisjoint({"PBiCGStab-DILU", "GAMG-GaussSeidel"})


def test_a_method_that_the_build_lacks_is_left_out():
    found = names({}, methods=METHODS - {"cholesky"})
    assert "cholesky" in names({}) and not any("cholesky" in name for name in found)


def test_statistics_screen_and_order_the_arms():
    assert "cholesky" in guesses(THIN) and "cholesky" not in guesses(CUBE)
    assert "GAMG-DIC-1000-1" not in guesses(THIN, 2)
    assert guesses(THIN)["cholesky-fresh"] < guesses(THIN)["amg"] < guesses(THIN, 4)["cholesky"]
    assert (
        guesses(CUBE._replace(dominance=0.9))["DIC"] < guesses(CUBE)["amg"] < guesses(CUBE)["DIC"]
    )


def test_arms_share_a_set_up_as_in_the_plugin():
    def shared(one, other):
        return ARMS[one].setup_name() == ARMS[other].setup_name()

    assert shared("cholesky", "cholesky-fresh") and shared("amg", "amg-heavy-history")
    assert not shared("amg", "amg-plain") and not shared("ICT-1e-3", "ICT-1e-4")


def test_any_configuration_can_be_described():
    assert describe(ARMS["DIC"].config) == ARMS["DIC"].description
    assert describe({"method": "ict", "droptol": 0.003}).endswith("Cholesky (droptol 0.003)")


@pytest.mark.parametrize(
    ("controls", "sizes"),
    [
        ({"lenHistory": 8}, [8]),
        ({"lenHistory": 8, "numProbes": 3}, [3]),
        ({"lenHistory": 8, "numProbes": 0}, [0]),
        ({"lenHistory": 0, "decayRate": 0.5}, [4]),
        ({"decayRateTune": True, "numProbesTune": [2, 6]}, [0, 2, 6]),
        ({"lenHistoryTune": [0, 4, 8], "numProbesTune": True}, [0, 4, 8]),
    ],
)
def test_the_keywords_of_the_first_guess_set_the_size_of_its_space(controls, sizes):
    arms = select_arms(controls, True, METHODS, 1024)
    assert [arm.config.get("history", 0) for arm in arms] == sizes


def test_neighbours_differ_by_one_stride_in_one_setting():
    near = dict(zip((arm.name for arm in PAPER_ARMS), neighbours(PAPER_ARMS), strict=True))
    assert [PAPER_ARMS[index].name for index in near["ICT-1e-3"]] == ["ICT-1e-3.5", "ICT-1e-2.5"]
    assert {PAPER_ARMS[index].name for index in near["GAMG-GaussSeidel-10-1"]} == {
        "GAMG-DIC-10-1",
        "GAMG-GaussSeidel-100-1",
        "GAMG-GaussSeidel-10-2",
    }
