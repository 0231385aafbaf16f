from typing import NamedTuple

import pytest

import costtogo as ctg
from tests.diagnostics.problems import EPISODIC, DescribedTD, make_cycle


class UndescribedRule(NamedTuple):
    unused: int = 0

    def update(self, learner, transition):
        return 0.0


class OwnRuleTD(ctg.TD):
    def make_rule(self, problem, state, rng_state):
        return UndescribedRule()


@pytest.mark.parametrize("analyze", [ctg.diagnose, ctg.MeanField])
def test_a_rule_without_a_mean_update_is_refused_by_name(analyze):
    with pytest.raises(ctg.InputError, match=r"OwnRuleTD .* UndescribedRule has no method get_mean_update"):
        analyze(OwnRuleTD(discount=0.9), make_cycle(0.5))


def test_a_mean_update_of_the_wrong_type_is_refused():
    with pytest.raises(ctg.InputError, match=r"returned None, expected a costtogo\.parts\.MeanUpdate"):
        ctg.diagnose(DescribedTD(discount=0.9), make_cycle(0.5))


def test_a_behaviour_that_follows_the_estimate_is_refused():
    with pytest.raises(ctg.InputError, match="behaviour must be fixed"):
        ctg.diagnose(ctg.QLearning(discount=0.9), EPISODIC.simulator(ctg.EpsilonGreedy(0.1)))


def test_settings_that_fit_refuses_are_refused():
    with pytest.raises(ctg.InputError, match="forgetting"):
        ctg.diagnose(ctg.ZapQ(discount=0.9, forgetting=0.1), EPISODIC)


def test_a_trace_that_never_decays_is_refused():
    with pytest.raises(ctg.InputError, match="lam is 1, expected less"):
        ctg.diagnose(ctg.AverageCostTD(lam=1), make_cycle(0.5))
