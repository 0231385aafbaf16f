import pytest


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    """A function that writes text or bytes to a file, and returns its path."""
    directory = tmp_path_factory.mktemp("tables")

    def write_content(content, name="log.csv"):
        path = directory / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content
