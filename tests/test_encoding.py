"""The one encoding between a space's members and its points, on generated spaces."""

import json
import math

import cash_core as cc
import numpy as np
import pytest
from cash_core._spec.cells import exact_key, plain
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy import stats

CONSTANTS = st.sampled_from([-1, 0, 1, 1.0, 0.5, True, None, "a", "b", (1, 2), (), dict, math.nan])
NAMES = st.sampled_from("pqrs")
SMALL = st.builds(
    lambda low, width, log: cc.Integer(low, low + width, log),
    st.integers(1, 5),
    st.integers(1, 3),
    st.booleans(),
) | st.sampled_from([range(3), range(9, 0, -4), FloatDistribution(0.1, 0.4, step=0.1)])
LARGE = st.sampled_from(
    [
        cc.Continuous(-3, 2),
        cc.Continuous(1e-9, 1e3, log=True),
        cc.Integer(-(2**40), 2**40),
        range(0, 10**15, 7),
        IntDistribution(10_000, 10**9, step=50),
        stats.randint(2, 6),
        stats.rv_discrete(values=([0.1, 0.3, 0.5], [0.2, 0.5, 0.3])),
        stats.Uniform(a=0.0, b=1.0),
    ]
)


def spaces(ranges):
    def choices(inner):
        option = (
            CONSTANTS | inner.map(lambda own: cc.Space({"in": own})) | st.tuples(ranges, CONSTANTS)
        )
        options = st.lists(
            option | ranges.filter(lambda r: type(r) is not range) | st.lists(ranges, max_size=2),
            min_size=1,
            max_size=3,
        )
        return options | st.dictionaries(NAMES, inner | CONSTANTS, min_size=1, max_size=2)

    tree = st.recursive(ranges | st.lists(CONSTANTS, min_size=1, max_size=3), choices, max_leaves=3)
    return st.dictionaries(NAMES, tree, min_size=1, max_size=2).map(cc.Space)


def leaves(value):
    if isinstance(value, dict | list | tuple):
        return [
            own
            for part in (value.values() if isinstance(value, dict) else value)
            for own in leaves(part)
        ]
    return [value]


def same(a, b):
    kinds = [list(map(type, leaves(own))) for own in (a, b)]
    numbers = [[x for x in leaves(own) if type(x) is float] for own in (a, b)]
    rest = [repr([x for x in leaves(own) if type(x) is not float]) for own in (a, b)]
    return kinds[0] == kinds[1] and rest[0] == rest[1] and np.allclose(*numbers, 1e-9, 1e-12, True)


@settings(max_examples=60)
@given(spaces(SMALL | LARGE))
def test_a_member_holds_no_range_and_comes_back_as_it_went_in(space):
    encoding = space._encoding
    for member in space.sample(3):
        assert all(isinstance(x, int | float | str | type | range | None) for x in leaves(member))
        (back,) = encoding.decode(np.array([encoding.encode(member)]))
        assert same(back, member)
        assert encoding.holds(json.loads(json.dumps(member, default=plain)))


@settings(max_examples=60)
@given(spaces(SMALL))
def test_every_member_of_a_small_space_is_drawn_and_is_searched_once(space):
    if space.size > 200:
        return
    encoding = space._encoding
    drawn = set(map(exact_key, encoding.decode(encoding.draw(30_000, np.random.default_rng(0)))))
    search = cc.Eliminator(space, fidelities=3, epsilon=0.1)
    arms = [exact_key(search._origin.configs[arm]) for arm in range(len(search.result().arms))]
    assert drawn <= set(arms) == set(map(exact_key, space.sample(space.size)))
    assert len(arms) == len(set(arms)) == space.size


@pytest.mark.parametrize(
    ("choice", "members"),
    [
        ([cc.Integer(2, 4), -1], [2, 3, 4, -1]),
        ([cc.Integer(1, 3), cc.Integer(3, 4), 1], [1, 2, 3, 4]),
        ([[cc.Integer(1, 2)], [cc.Integer(1, 2), 9]], [[1], [2], [1, 9], [2, 9]]),
        ({"betas": (cc.Integer(1, 2), 0.5)}, [{"betas": (1, 0.5)}, {"betas": (2, 0.5)}]),
        (CategoricalDistribution(["a", None]), ["a", None]),
    ],
)
def test_the_members_of(choice, members):
    rows = cc.Space({"x": choice}).sample(99)
    assert sorted((row["x"] for row in rows), key=repr) == sorted(members, key=repr)


@pytest.mark.parametrize(
    "choice",
    [
        (cc.Integer(1, 2), 5),
        {"a": {cc.Integer(1, 2)}},
        {"a": stats.gamma},
        {"a": stats.dirichlet([1, 1])},
        stats.norm([0, 1]),
    ],
)
def test_what_cannot_be_read_is_refused(choice):
    with pytest.raises((TypeError, ValueError), match=r"range|distribution"):
        cc.Space({"x": choice})


def test_a_huge_space_is_searched_and_a_huge_sample_is_refused():
    choices = {f"n{k}": cc.Integer(1, 100) for k in range(200)} | {"r": range(10**30)}
    space = cc.Space(choices | {"x": cc.Continuous(0, 1)})
    assert (cc.Space(choices).size, space.size) == (10**430, math.inf)
    assert len(cc.Eliminator(space, fidelities=9, budget=90, within_top=0.05).ask(1)) == 1
    with pytest.raises(ValueError, match=r"within_top=1e-09 needs .* the limit"):
        cc.Eliminator(space, fidelities=9, budget=90, within_top=1e-9)
