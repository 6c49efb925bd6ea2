import sys

import pytest


@pytest.fixture(autouse=True)
def restore_import_state(monkeypatch, tmp_path):
    """The commands add the working directory to ``sys.path``, and tests import modules from it."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)
