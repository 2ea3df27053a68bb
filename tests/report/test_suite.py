import math

import numpy as np
import pytest

from pcgbandit_server import report
from pcgbandit_server.errors import UserError
from tests.report.stores import command, write_comparison


def test_break_even_matches_its_definition():
    random = np.random.default_rng(0)
    for _ in range(300):
        own, ours = random.integers(0, 4, (2, random.integers(0, 8))).tolist()
        ahead = [sum(ours[: i + 1]) < sum(own[: i + 1]) for i in range(len(own))]
        expected = next((i + 1 for i in range(len(own)) if all(ahead[i:])), None)
        assert report.break_even_step(own, ours) == expected


def test_profiles_count_a_contender_that_was_cut_off_as_never_finishing():
    suite = report.rank_contenders(
        {
            "a": {"PCGBandit": [3, 0.5, 0.5], "GAMG": [2, 2, 4], "PCG": [4, 4, 4]},
            "b": {"PCGBandit": [1, 1], "GAMG": [0.1], "PCG": [0.5, 0.5]},
        }
    )
    assert [(race.rival, race.speedup, race.break_even) for race in suite.races] == [
        ("GAMG", 2, 2),
        ("PCG", 0.5, None),
    ]
    assert suite.speedup == pytest.approx(1)
    assert [suite.ratios(name) for name in suite.contenders] == [[1, 2], [2, math.inf], [1, 3]]


def test_a_few_steps_less_are_no_cut_off_unless_it_is_stated():
    timings = {"a": {"PCGBandit": [1] * 99, "GAMG": [2] * 100}}
    assert report.rank_contenders(timings).speedup == pytest.approx(200 / 99)
    assert report.rank_contenders(timings, cut_off=[("a", "GAMG")]).speedup is None


@pytest.mark.parametrize(
    "timings", [{}, {"a": {"GAMG": [1]}}, {"a": {"PCGBandit": []}}, {"a": {"PCGBandit": [-1]}}]
)
def test_timings_that_cannot_be_ranked_are_refused(timings):
    with pytest.raises(UserError):
        report.rank_contenders(timings)


def test_the_command_finds_each_comparison_once(tmp_path):
    write_comparison(tmp_path / "one" / "PCGBandit", [4, 4], [1, 1], case="cavity")
    write_comparison(tmp_path / "two" / "PCGBandit", [1, 8], [0.5, 0.5], case="cavity")
    text = " ".join(command("suite", tmp_path / "one", tmp_path).stdout.split())
    assert "cavity 2.00 s 8.00 s 4.00x 1 " in text
    assert "fastest in 2 of 2 cases" in text
    assert "6.00x on the geometric mean" in text
    assert "pcgbandit compare" in command("suite", tmp_path / "none", status=1).stderr
