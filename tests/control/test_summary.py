import pytest


@pytest.mark.parametrize("fit_name", ["process_fit", "pid_fit"])
def test_the_summary_can_be_printed_on_a_windows_1252_console(fit_name, request):
    text = str(request.getfixturevalue(fit_name))
    assert text.encode("cp1252").decode("cp1252") == text


def test_the_summary_is_in_the_order_in_which_it_is_read(process_fit):
    words = ["TRUSTED", "gain 2", "dead time 2.5 s", "settling time", "overshoot", "load step", "phase"]
    text = " ".join(str(process_fit).split())
    assert sorted(words, key=text.index) == words


def test_the_summary_leaves_the_coefficients_to_the_report(process_fit):
    assert "u1[t-1]" in process_fit.controller.states
    assert "u1[t-1]" not in str(process_fit)


def test_the_summary_gives_a_pid_in_both_forms(pid_fit):
    (pid,) = pid_fit.pid
    assert all(
        f"{value:.4g}" in str(pid_fit) for value in (pid.kp, pid.ki, pid.kd, pid.ti, pid.td, pid.filter_time)
    )
