import numpy as np
from numpy.testing import assert_allclose

import costtogo as ctg


def test_the_file_holds_the_signal_with_safe_titles(run_cli, tmp_path):
    path = tmp_path / "signal.csv"
    options = "--amplitude", "2,3", "--centre", "50", "--rows", "400", "--dt", "0.5", "--out", path
    assert run_cli("excite", "--inputs", "a,=b", *options)[0] == 0
    assert path.read_text().startswith("time (s),a,'=b\n")
    assert_allclose(abs(ctg.read_log(path, ["a", "=b"]).signals - 50), np.tile([2, 3], (400, 1)))


def test_a_wrong_number_of_amplitudes_is_refused(run_cli):
    status, _, error = run_cli("excite", "--inputs", "a,b", "--amplitude", "1,2,3")
    assert status == 2
    assert "must have 1 or 2" in error
