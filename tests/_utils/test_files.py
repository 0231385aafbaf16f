import os
import stat

import pytest

from costtogo._utils.files import TEMPORARY_FILE_PATTERN, check_writable, open_atomic, write_text
from costtogo.errors import InputError

POSIX_ONLY = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and links")


@pytest.fixture
def existing_path(tmp_path):
    path = tmp_path / "output.txt"
    path.write_text("old")
    return path


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_text_is_written_as_utf8(existing_path):
    write_text(existing_path, "γ")
    assert existing_path.read_bytes() == b"\xce\xb3"


@POSIX_ONLY
def test_overwritten_file_keeps_its_mode(existing_path):
    existing_path.chmod(0o600)
    write_text(existing_path, "new")
    assert get_mode(existing_path) == 0o600


@POSIX_ONLY
def test_temporary_file_has_the_mode_before_it_is_written(existing_path):
    existing_path.chmod(0o600)
    with open_atomic(existing_path):
        assert [get_mode(path) for path in existing_path.parent.glob(TEMPORARY_FILE_PATTERN)] == [0o600]


@POSIX_ONLY
def test_symbolic_link_is_followed(existing_path):
    link = existing_path.with_name("link")
    link.symlink_to(existing_path)
    write_text(link, "new")
    assert existing_path.read_text() == "new"


def test_interrupted_write_leaves_only_the_old_file(existing_path):
    def write_partially():
        with open_atomic(existing_path) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_partially()
    assert {path: path.read_text() for path in existing_path.parent.iterdir()} == {existing_path: "old"}


def test_write_to_a_missing_directory_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="cannot write"):
        write_text(tmp_path / "missing" / "output.txt", "new")


@pytest.mark.parametrize("name", [".", "missing/output.txt"])
def test_unwritable_path_is_rejected_in_advance(tmp_path, name):
    with pytest.raises(InputError, match="cannot write"):
        check_writable(tmp_path / name)


def test_output_that_is_an_input_is_rejected(existing_path):
    with pytest.raises(InputError, match="is an input"):
        check_writable(existing_path, str(existing_path))
