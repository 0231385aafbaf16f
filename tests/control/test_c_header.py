import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import costtogo as ctg
from costtogo.control.c_header import check_single_precision, render_header
from tests.control.conftest import SPECIAL_CHARACTER_NAMES, record_heater_log
from tests.references.control import make_binary_signal, make_process

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

MEASUREMENTS = np.r_[record_heater_log()[0][:50], np.nan, np.full(30, 50.0)]
STEP_PROGRAM = """#include <stdio.h>
#include "2 law.h"
int main(void) {
    controller_2_law_state c;
    controller_2_law_real y, r = 33, d = 1, u;
    double value;
    if (scanf("%lf", &value) != 1) return 1;
    u = value;
    controller_2_law_reset(&c, &u);
    while (scanf("%lf", &value) == 1) {
        y = value;
        controller_2_law_step(&c, &y, &r, &d, &u);
        printf("%.17g ", (double)u);
    }
    printf("|%s", controller_2_law_law.names[0]);
    return controller_2_law_selftest();
}"""
SELFTEST_PROGRAM = '#include "law.h"\nint main(void) { return law_selftest(); }\n'


def compile_program(directory, source, *flags):
    (directory / "main.c").write_text(source, encoding="utf-8")
    command = ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", *flags, "main.c"]
    subprocess.run(command, cwd=directory, check=True)
    return directory / "a.out"


def run_header(fit, directory, start, measurements, float32=False):
    """The inputs that the C code computes, and the first name that it holds."""
    fit.export(directory / "2 law.h", float32=float32)
    text = " ".join(map(str, [start, *measurements]))
    inputs, name = subprocess.check_output(
        [compile_program(directory, STEP_PROGRAM)], input=text, text=True
    ).split("|")
    return np.array(inputs.split(), float), name


@pytest.fixture(scope="module")
def static_fit():
    return ctg.learn_controller(*record_heater_log()[:2], static=True)


@pytest.mark.parametrize("fit_name", ["heater_fit", "static_fit", "process_fit", "pid_fit"])
@pytest.mark.parametrize(("float32", "tolerance"), [(False, 1e-9), (True, 1e-3)])
def test_the_header_matches_python(fit_name, float32, tolerance, request, tmp_path):
    fit = request.getfixturevalue(fit_name)
    controller = fit.controller
    controller.reset(4)
    expected = [controller.step(y, 33, np.ones(len(controller.d0))).item() for y in MEASUREMENTS]
    assert_allclose(run_header(fit, tmp_path, 4, MEASUREMENTS, float32)[0], expected, atol=tolerance)


def test_names_stay_text(heater_fit, tmp_path):
    assert run_header(heater_fit, tmp_path, 4, [])[1] == SPECIAL_CHARACTER_NAMES[0][0]


@pytest.mark.parametrize(("start", "first_measurement"), [(np.nan, 30), (np.inf, 30), (4, 1.7e308)])
def test_inputs_stay_finite_and_within_limits(heater_fit, tmp_path, start, first_measurement):
    inputs, _ = run_header(heater_fit, tmp_path, start, [first_measurement, *MEASUREMENTS[:20]])
    assert ((inputs >= 0) & (inputs <= 8)).all()


@pytest.mark.parametrize("fit_name", ["heater_fit", "process_fit", "pid_fit"])
def test_the_selftest_passes_where_double_has_32_bits(fit_name, request, tmp_path):
    request.getfixturevalue(fit_name).export(tmp_path / "law.h")
    assert subprocess.call([compile_program(tmp_path, SELFTEST_PROGRAM, "-Ddouble=float")]) == 0


@pytest.mark.parametrize("float32", [False, True])
def test_the_selftest_detects_a_small_error(process_fit, tmp_path, float32):
    process_fit.export(tmp_path / "law.h", float32=float32)
    header = (tmp_path / "law.h").read_text()
    (tmp_path / "law.h").write_text(header.replace("return total;", "return 1.001f * total;"))
    assert subprocess.call([compile_program(tmp_path, SELFTEST_PROGRAM)]) > 0


def test_a_float32_header_uses_no_double(heater_fit, tmp_path):
    heater_fit.export(tmp_path / "law.h", float32=True)
    assert (
        subprocess.call([compile_program(tmp_path, SELFTEST_PROGRAM, "-Wdouble-promotion", "-Wconversion")])
        == 0
    )
    assert "double" not in (tmp_path / "law.h").read_text()


def test_a_controller_that_needs_double_precision_is_detected(process_fit):
    law = process_fit.analysis.law
    mixing = np.eye(len(law.A))
    mixing[0, -1] = 1e3
    inverse = np.linalg.inv(mixing)
    ill_conditioned = law._replace(A=mixing @ law.A @ inverse, B=mixing @ law.B, C=law.C @ inverse)
    assert check_single_precision(process_fit.analysis) is None
    assert "32-bit" in check_single_precision(replace(process_fit.analysis, law=ill_conditioned))


def test_headers_with_non_ascii_names_can_be_included_together(heater_fit, tmp_path):
    for name in ("温度", "圧力"):
        heater_fit.export(tmp_path / f"{name}.h")
    source = '#include "温度.h"\n#include "圧力.h"\n'
    source += "int main(void) { return u6e29u5ea6_selftest() + u5727u529b_selftest(); }\n"
    assert subprocess.call([compile_program(tmp_path, source)]) == 0


def test_the_header_grows_linearly_with_the_dead_time():
    log = make_process([[([1], [20, 1], 300)]]).record_log(make_binary_signal(4000, 30))
    fit = ctg.learn_controller(*log, integral=True)
    header = render_header(fit.controller, fit.model.scaling, "law", True, False)
    assert len(fit.controller.A) > 300
    assert header.count(",") < 20 * 300  # a dense matrix would have 300 × 300 entries


def test_float32_is_refused_for_json(heater_fit, tmp_path):
    with pytest.raises(ctg.InputError, match=r"applies to a \.h file"):
        heater_fit.export(tmp_path / "law.json", float32=True)
