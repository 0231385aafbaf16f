import json

import numpy as np
import polars as pl
import pytest

from tests.references.decision_logs import compute_panel_value, simulate_panel
from tests.references.decision_processes import make_accounts, simulate_log

OPTIONS = ["--reward=reward", "--action=action", "--episode=id", "--terminal=ended", "--discount=0.9"]
MIXED_STATE = "--state=tier,branch,health"


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_panel(offer_cost, state_title="plan"):
    """The offer does nothing, so the best policy never makes it."""
    panel = simulate_panel(2000, 12, [0.1], offer_cost=offer_cost).with_columns(
        pl.col("plan").replace({"basic": "=a", "pro": "<b>"}),
        pl.col("action").replace_strict({0: "none", 1: "-offer"}),
    )
    panel.rename({"plan": state_title}).write_csv("log.csv")


def write_accounts():
    simulate_log(make_accounts(), 4000, 10, seed=0).write_csv("log.csv", float_precision=2)


def test_json_has_the_values_of_the_states(run_cli):
    write_panel(0)
    status, output, _ = run_cli(
        "evaluate", "log.csv", "--state=plan", *OPTIONS, "--horizon=6", "--time=date", "--json"
    )
    result = json.loads(output)
    assert (status, result["states"], result["horizon"]) == (0, ["<b>", "=a"], 6)
    assert result["value"] == pytest.approx([compute_panel_value([0.1], 0.9, 6)] * 2, rel=0.03)


@pytest.mark.parametrize("state_title", ["plan", "probability"])
def test_a_policy_table_reads_back(run_cli, state_title):
    write_panel(10, state_title)
    options = ["log.csv", f"--state={state_title}", *OPTIONS]
    assert run_cli("improve", *options, "--out=policy.csv")[0] == 0
    assert pl.read_csv("policy.csv").rows() == [("<b>", "none", 1, True), ("'=a", "none", 1, True)]
    start = json.loads(run_cli("evaluate", *options, "--policy=policy.csv", "--json")[1])["start"]
    assert start["low"] < compute_panel_value([0.1], 0.9) < start["high"]


def test_no_policy_is_written_without_a_gain(run_cli, tmp_path):
    write_panel(0)
    status, output, _ = run_cli(
        "improve", "log.csv", "--state=plan", *OPTIONS, "--out=policy.csv", "--report=a.html"
    )
    assert (status, (tmp_path / "policy.csv").exists()) == (3, False)
    assert output.startswith("NO IMPROVEMENT")


def test_a_policy_with_no_logged_outcome_gives_status_3(run_cli, tmp_path):
    write_panel(0)
    pl.read_csv("log.csv").with_columns(
        action=pl.when(plan="=a").then("action").otherwise(pl.lit("none"))
    ).write_csv("log.csv")
    (tmp_path / "policy.csv").write_text("plan,action\n<b>,-offer\n")
    status, output, _ = run_cli("evaluate", "log.csv", "--state=plan", *OPTIONS, "--policy=policy.csv")
    assert (status, output[:11]) == (3, "NOT TRUSTED")


@pytest.mark.parametrize("command", ["evaluate", "improve"])
def test_reports_escape_labels(run_cli, tmp_path, command):
    write_panel(10)
    run_cli(command, "log.csv", "--state=plan", *OPTIONS, "--report=page.html")
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;" in page
    assert all(f"<h2>{title}</h2>" in page for title in ["Estimates", "Calibration", "Overlap"])


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--out=same", "--report=./same"], "must be different files"),
        (["--out=log.csv"], "is an input"),
        (["--out=policy.csv", "--real=reward"], "real must name state columns"),
    ],
)
def test_bad_options_give_status_2(run_cli, options, expected_message):
    write_panel(10)
    status, _, error = run_cli("improve", "log.csv", "--state=plan", *OPTIONS, *options)
    assert status == 2
    assert expected_message in error


def test_a_fitted_policy_cannot_be_written_as_a_table(run_cli):
    write_accounts()
    status, _, error = run_cli("improve", "log.csv", MIXED_STATE, *OPTIONS, "--out=policy.csv")
    assert status == 2
    assert "must end in .npz" in error


def test_a_fitted_policy_is_applied_and_evaluated(run_cli):
    write_accounts()
    status, output, _ = run_cli(
        "improve", "log.csv", MIXED_STATE, *OPTIONS, "--out=policy.npz", "--report=a.html"
    )
    assert status == 0
    assert "health <=" in output

    pl.DataFrame({"name": ["007", "x"], "tier": "gold", "branch": 10, "health": [-1.0, 2.0]}).write_csv(
        "new.csv"
    )
    assert run_cli("apply", "policy.npz", "new.csv", "--out=actions.csv")[0] == 0
    assert pl.read_csv("actions.csv").select("name", "recommended_action").rows() == [("007", 1), ("x", 0)]

    options = ["log.csv", MIXED_STATE, *OPTIONS, "--propensity=propensity", "--json"]
    logged, new = (
        json.loads(run_cli("evaluate", *options, *extra)[1])["start"]
        for extra in ([], ["--policy=policy.npz", "--report=b.html"])
    )
    assert new["value"] > logged["high"]


def test_features_take_every_state_column_as_real(run_cli):
    write_accounts()
    run_cli("evaluate", "log.csv", "--state=branch", *OPTIONS, "--features=linear", "--out=values.csv")
    values = pl.read_csv("values.csv")
    assert np.ptp(np.diff(values["value"])) < 1e-6  # a straight line over the codes 10 to 17
