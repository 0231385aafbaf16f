import numpy as np
import polars as pl
import pytest
import scipy.stats

from costtogo.sweeps import report


def make_table(scores_by_cell):
    """Each cell has one run, a step size of its own, and these scores at its recorded steps."""
    rows = [
        {"cell": cell, "problem": "walk", "method": "TD", "step": cell + 1, "run": 0, "steps": index + 1}
        | {"status": "finished", "measure": "error of value", "score": score}
        for cell, scores in enumerate(scores_by_cell)
        for index, score in enumerate(scores)
    ]
    return pl.DataFrame(rows)


def test_the_interval_is_students():
    scores = [1.0, 2.0, 4.0, 8.0]
    summary = report.summarize_scores(pl.DataFrame({"cell": 0, "score": scores}), "cell")
    expected = scipy.stats.ttest_1samp(scores, 0).confidence_interval()
    assert summary["low", "high"].row(0) == pytest.approx(tuple(expected))


def test_a_failed_run_makes_the_mean_nan():
    summary = report.summarize_scores(pl.DataFrame({"cell": 0, "score": [1.0, np.nan]}), "cell")
    assert np.isnan(summary["mean"][0])
    assert summary["failed_fraction"][0] == 0.5


def test_only_the_last_score_decides_whether_a_run_failed(tmp_path):
    report.write_report(
        make_table([[np.nan, 1.0], [1.0, np.nan], [2.0, 1.0], [3.0, 1.0]]), tmp_path / "report.html"
    )
    assert "4 runs; 25.0% diverged or failed" in (tmp_path / "report.html").read_text()


def test_a_sweep_in_which_every_run_failed_has_a_report(tmp_path):
    report.write_report(make_table([[np.nan], [np.nan]]), tmp_path / "report.html")
    assert "100.0% diverged or failed" in (tmp_path / "report.html").read_text()


def test_the_report_says_that_it_leaves_out_problems(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_MAX_PROBLEM_COUNT", 1)
    report.write_report(
        make_table([[1.0], [1.0]]).rename({"step": "problem.states"}), tmp_path / "report.html"
    )
    assert "shows 1 of 2 problems" in (tmp_path / "report.html").read_text()
