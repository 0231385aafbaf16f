import costtogo as ctg


def test_train_finds_the_shortest_path_along_the_cliff(run_cli, tmp_path):
    # Sutton and Barto, example 6.6: the optimal path takes 13 steps, and starts upwards from state 36.
    path = tmp_path / "agent.npz"
    status, output, _ = run_cli("train", "CliffWalking-v1", "--steps", 50_000, "--episodes", 3, "--out", path)
    assert status == 0
    assert "episodes: -13 " in output
    assert ctg.load(path).policy(36) == 0


def test_an_unknown_environment_exits_with_2(run_cli):
    assert run_cli("train", "Nowhere-v0")[0] == 2
