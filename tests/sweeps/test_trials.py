import pytest

import costtogo as ctg
from costtogo.sweeps.spec import Cell
from costtogo.sweeps.trials import make_trial


def compute_score(problem, method, step_count):
    trial = make_trial(Cell(problem, method), seed=0)
    result = ctg.fit(trial.method, trial.source, step_count, runs=1, rng=0, record=[step_count])
    return trial.compute_scores(result.curve).item()


def test_a_critic_on_a_noiseless_plant_has_no_error():
    plant = {"name": "LinearQuadratic", "A": [[1, 1], [0, 1]], "B": [[0], [1]], "Q": 1, "R": 2}
    assert compute_score(plant, {"name": "ADHDP"}, 50) < 1e-6


def test_an_environment_is_scored_by_the_cost_of_greedy_episodes():
    # The shortest path along the cliff has 13 steps (Sutton and Barto, example 6.6).
    assert compute_score({"name": "CliffWalking-v1"}, {"name": "QLearning", "step": 1}, 10_000) == 13


def test_a_methods_own_behaviour_is_the_policy_that_is_scored():
    # The exact values under the uniform policy are 0.7 away, in root mean square.
    problem = {"name": "garnet", "states": 3, "actions": 2}
    assert compute_score(problem, {"name": "TD", "behaviour": [1, 0]}, 100_000) < 0.05


def test_a_neural_method_is_scored_on_a_finite_problem():
    assert make_trial(Cell({"name": "chain_walk"}, {"name": "neural.QLearning"}), 0).measure == "error of q"


@pytest.mark.parametrize(
    ("problem", "method", "expected_message"),
    [
        ({"name": "os:system-v0"}, "QLearning", "Gymnasium id"),
        ({"name": "CartPole-v1", "gravity": 1}, "QLearning", "with no settings"),
        ({"name": "CartPole-v1"}, "TD", "learns no policy"),
        ({"name": "queue"}, "AverageCostTD", "cannot score AverageCostTD"),
        ({"name": "queue"}, "HDP", "cannot score HDP"),
        (
            {"name": "LinearQuadratic", "A": 1, "B": 1, "Q": 1, "R": 1},
            "neural.HDP",
            "cannot score neural.HDP",
        ),
    ],
)
def test_a_cell_that_cannot_be_scored_is_refused(problem, method, expected_message):
    with pytest.raises(ctg.InputError, match=expected_message):
        make_trial(Cell(problem, {"name": method}), 0)
