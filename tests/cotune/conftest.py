import pytest


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "network.yaml").write_text(text)
        return tmp_path / "network.yaml"

    return write
