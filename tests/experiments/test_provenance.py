import json
import subprocess
from unittest import mock

import pytest

from claifo_sb3.experiments import provenance


@pytest.fixture
def run_git(tmp_path):
    def run(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True).strip()

    run("init", "--quiet")
    (tmp_path / "__init__.py").write_text("")
    run("add", "__init__.py")
    run("commit", "--quiet", "--message", "Add package")
    return run


def test_get_commit_in_checkout_returns_head_and_marks_changes(run_git, tmp_path):
    assert provenance.get_commit(tmp_path) == run_git("rev-parse", "HEAD")
    (tmp_path / "__init__.py").write_text("changed = True")
    assert provenance.get_commit(tmp_path) == f"{run_git('rev-parse', 'HEAD')}-dirty"


@pytest.mark.parametrize(
    ("direct_url", "expected"), [(json.dumps({"vcs_info": {"commit_id": "abc"}}), "abc"), ("{}", None), (None, None)]
)
def test_get_commit_of_installed_package_ignores_enclosing_repository(direct_url, expected, run_git, tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/__init__.py").write_text("")
    with mock.patch("importlib.metadata.distribution") as get_distribution:
        get_distribution.return_value.read_text.return_value = direct_url
        assert provenance.get_commit(tmp_path / "site-packages") == expected


def test_hash_video_files_follows_files_and_not_path_spelling(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"123")
    sources = (str(tmp_path), [f"{tmp_path}/*.mp4"], {"path": f"{tmp_path}/a.mp4"})
    (original_hash,) = {provenance.hash_video_files(source) for source in sources}
    (tmp_path / "a.mp4").write_bytes(b"1234")
    assert provenance.hash_video_files(str(tmp_path)) != original_hash
