from pathlib import Path

import pytest

from clsweep.errors import InputError
from clsweep.experiment.reader import FilePosition
from clsweep.experiment.values import checked
from clsweep.settings import Settings, setting


def grid(gammas, margins):
    return f"{{grid: {{learner.gamma: {list(gammas)}, learner.margin: {list(range(1, margins + 1))}}}}}"


LAUGHS = "a0: &a0 [1]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 10}]\n" for n in range(1, 12))
TOO_MUCH = {
    "bytes": ("#" * 300_000, "at most 256,000 bytes"),
    "aliases": (LAUGHS, "at most 30,000 keys and values"),
    "a loop of aliases": ("a: &a [*a]", "32 levels deep"),
    "values": ("seeds: [" + "1," * 30_000 + "]", "at most 30,000 keys and values"),
    "depth": ("a: " + "[" * 100_000, "32 levels deep"),
    "a grid": (f"tables: {{t: {grid(range(1000), 1000)}}}", "1,000,000 runs, and a plan holds at most 100,000"),
    "tables together": (f"seeds: 1\ntables: {{t: &t {grid(range(250), 250)}, u: *t}}", "125,000 runs"),
    "seeds": (f"seeds: {list(range(1001))}\ntables: {{t: {grid(range(10), 10)}}}", "100,100 runs"),
    "trials": ("search: {space: {train.lr: [1, 2]}, trials: 1e9}", "a plan holds at most"),
    "finalists": (
        "search: {space: {train.lr: [1, 2]}, trials: 200, finalists: 200, final_seeds: 1000}",
        "a plan holds",
    ),
    "the last of many values": (f"seeds: 1\ntables: {{t: {grid([*range(299), -1], 300)}}}", "not -1"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("text", "cause"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_too_much_is_refused(refusal, text, cause):
    assert cause in refusal(text)


class Bounded(Settings):
    closed: int = setting(1, "", ge=0.5, le=2.5)
    open: int | float = setting(1, "", gt=0.5, lt=2.5)


@pytest.mark.parametrize("key", ["closed", "open"])
def test_a_whole_number_may_have_fractional_bounds(key):
    place = FilePosition("test", Path.cwd())
    assert [checked(Bounded, f"learner.{key}", value, place) for value in (1, 2)] == [1, 2]
    for value in (0, 3):
        with pytest.raises(InputError, match=f"not {value}"):
            checked(Bounded, f"learner.{key}", value, place)
