import pytest

from costtogo._utils import progress


@pytest.mark.parametrize(
    ("is_enabled", "delay_seconds", "expected"),
    [(True, -1, True), (True, 1000, False), (False, -1, False), (None, -1, False)],
    ids=["due", "too early", "disabled", "no terminal"],
)
def test_bar_is_displayed_only_if_enabled_and_due(monkeypatch, capsys, is_enabled, delay_seconds, expected):
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", delay_seconds)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")  # Rich then draws on the captured stream
    monkeypatch.setenv("TERM", "xterm")
    with progress.ProgressBar("training", 10, is_enabled) as bar:
        bar.add_steps(5)
    assert ("training" in capsys.readouterr().err) is expected


def test_leaving_the_context_cancels_the_workers():
    with progress.ProgressBar() as bar:
        assert not bar.is_cancelled
    assert bar.is_cancelled
