import errno
import os
import resource
import signal
import subprocess
import sys

import pytest

import fastforest

KILLED_BEFORE_THE_RENAME = """
import os, signal, sys, fastforest
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
fastforest.DecisionTreeRegressor().fit([[0]], [1]).save(sys.argv[1])
"""


def test_a_kill_leaves_the_old_file(path):
    path.write_text("old")
    result = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_RENAME, path], check=False)
    assert (result.returncode, path.read_text()) == (-signal.SIGKILL, "old")


def test_a_failed_write_leaves_the_old_file_and_no_other(models, path):
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            models["quantile"].save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old")


def test_a_mapped_model_outlives_its_file(models, samples, path):
    models["quantile"].save(path)
    mapped = fastforest.load(path, mmap=True)
    models["tree_regressor"].save(path)
    assert samples.answers(mapped) == samples.answers(models["quantile"])


def test_permissions_and_links_stay(models, path):
    path.touch(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    models["quantile"].save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert len(fastforest.load(path)) == 3


def test_errors_name_the_path(models, path):
    with pytest.raises(FileNotFoundError, match=r"model\.forest/inner"):
        models["quantile"].save(path / "inner")
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        models["quantile"].save(path.parent)
    os.mkfifo(path)
    with pytest.raises(OSError, match="not a regular file"):
        models["quantile"].save(path)
