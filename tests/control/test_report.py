import re


def test_names_stay_text(heater_fit, tmp_path):
    heater_fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


def test_the_report_has_the_verdict_and_then_every_plot(pid_fit, tmp_path):
    pid_fit.compare_pid(0.5, 5).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    titles = " ".join(re.findall(r'<img alt="(.*?)"', page)).lower()
    assert page.index("TRUSTED") < page.index("<img")
    assert all(word in titles for word in ("set-point", "load", "sensitivity", "free", "residual", "poles"))
    assert "present PID" in page
