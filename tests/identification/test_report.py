import dataclasses

from costtogo.identification.time_series import SignalNames


def test_names_stay_text(lag_model, tmp_path):
    model = dataclasses.replace(lag_model, names=SignalNames(("<script>$x^$",), ("=1+1 °C",)))
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


def test_a_loaded_model_has_all_figures_but_that_of_the_log(lag_model, tmp_path):
    dataclasses.replace(lag_model, series=None).report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") == 4
