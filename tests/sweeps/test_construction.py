import pytest

import costtogo as ctg
from costtogo.sweeps.construction import construct_method, construct_problem


def test_a_table_names_a_schedule():
    method = construct_method({"name": "TD", "discount": 0.5, "step": {"name": "power", "exponent": 0.7}})
    assert method.step == ctg.schedules.power(0.7)


def test_the_entry_overrides_a_default():
    assert construct_method({"name": "TD", "discount": 0.5}, discount=0.9).discount == 0.5


def test_a_default_that_the_method_does_not_support_is_left_out():
    assert construct_method({"name": "TrueOnlineTD"}, discount=0.9, policy=[0, 1]).policy is None


def test_neural_methods_have_a_prefix():
    assert type(construct_method({"name": "neural.TD"})) is ctg.neural.TD


def test_a_random_problem_depends_on_the_seed():
    first, second = (construct_problem({"name": "garnet", "states": 3}, seed).mdp.cost for seed in (0, 1))
    assert (first != second).all()


@pytest.mark.parametrize(
    ("entry", "expected_message"),
    [
        ({"name": "load"}, "no method 'load'"),
        ({"name": "neural.ActorResult"}, "no method 'neural.ActorResult'"),
        ({"name": "TD", "lamda": 1}, "'lam'"),
        ({"name": "TD", "step": {"name": "print"}}, "the name in step"),
        ({"name": "TD", "step": {"name": "power"}}, "exponent"),
        (
            {"name": "Sarsa", "behaviour": {"name": "Gibbs", "temperature": 1, "of": 1}},
            "each setting of Gibbs",
        ),
        ({"name": "Sarsa", "behaviour": {"name": "Greedy", "epsilon": 1}}, "Greedy has no settings"),
    ],
)
def test_a_bad_entry_is_refused(entry, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        construct_method(entry, discount=0.9)
