import errno
import gc
import os
import signal
import stat
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import fastforest

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's files and signals")
windows = pytest.mark.skipif(os.name != "nt", reason="needs Windows's locks on open files")
root = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="gives files away")
SERVICE, SERVICES = 4321, 8765

KILLED_BEFORE_THE_RENAME = """
import os, signal, sys, fastforest
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
fastforest.DecisionTreeRegressor().fit([[0]], [1]).save(sys.argv[1])
"""


@posix
def test_a_kill_leaves_the_old_file(path):
    path.write_text("old")
    result = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_RENAME, path], check=False)
    assert (result.returncode, path.read_text()) == (-signal.SIGKILL, "old")


@posix
def test_a_failed_write_leaves_the_old_file_and_no_other(models, path):
    import resource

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
    assert type(fastforest.load(path, mmap=True)) is fastforest.DecisionTreeRegressor
    mapped.save(path)
    del mapped
    gc.collect()
    assert list(path.parent.iterdir()) == [path]


@posix
def test_permissions_and_links_stay(models, path):
    path.touch(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    models["quantile"].save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert len(fastforest.load(path)) == 3


def test_errors_name_the_path(models, path):
    with pytest.raises(FileNotFoundError, match=r"model\.forest\W+inner"):
        models["quantile"].save(path / "inner")
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        models["quantile"].save(path.parent)
    with pytest.raises(FileNotFoundError, match=r"model\.forest"):
        fastforest.load(path)


@posix
def test_a_pipe_is_not_replaced(models, path):
    os.mkfifo(path)
    with pytest.raises(OSError, match="not a regular file"):
        models["quantile"].save(path)


def test_a_read_only_file_is_not_replaced(models, path):
    path.write_text("old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=r"model\.forest': it is read-only"):
        models["quantile"].save(path)
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old")
    path.chmod(0o644)


@posix
def test_a_new_file_has_the_usual_permissions(models, path):
    models["quantile"].save(path)
    path.with_name("usual").touch()
    assert path.stat().st_mode == path.with_name("usual").stat().st_mode


@root
def test_the_owner_and_the_group_stay(models, path):
    path.touch(0o640)
    os.chown(path, SERVICE, SERVICES)
    models["quantile"].save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (SERVICE, SERVICES)


@root
def test_a_group_that_cannot_be_kept_stops_the_save_if_it_would_lose_access(
    models, path, monkeypatch
):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "as for a user outside the group")

    path.write_text("old")
    os.chown(path, -1, SERVICES)
    monkeypatch.setattr(os, "fchown", refuse)
    path.chmod(0o640)
    with pytest.raises(PermissionError, match=f"group {SERVICES} would lose access"):
        models["quantile"].save(path)
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old")
    path.chmod(0o644)
    models["quantile"].save(path)
    assert len(fastforest.load(path)) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's access lists")
def test_an_access_list_stays(models, path):
    owner, user, group, mask, others = 1, 2, 4, 16, 32
    entries = [(owner, 6, -1), (user, 4, SERVICE), (group, 0, -1), (mask, 4, -1), (others, 0, -1)]
    granted = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    path.touch()
    try:
        os.setxattr(path, "system.posix_acl_access", granted)
    except OSError:
        pytest.skip("this file system has no access lists")
    models["quantile"].save(path)
    assert os.getxattr(path, "system.posix_acl_access") == granted


@posix
def test_the_file_is_synced_before_the_rename_and_the_folder_after(models, path, monkeypatch):
    synced = []

    def record(descriptor):
        synced.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), path.exists()))

    monkeypatch.setattr(os, "fsync", record)
    models["quantile"].save(path)
    assert synced == [(False, False), (True, True)]


@windows
def test_a_file_that_another_program_holds_is_left_alone(models, path):
    path.write_text("old")
    with path.open(), pytest.raises(PermissionError, match="another program has it open"):
        models["quantile"].save(path)
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old")


@windows
def test_a_mapped_file_comes_back_if_the_new_one_cannot_take_its_name(models, path, monkeypatch):
    models["quantile"].save(path)
    mapped, rename, sources = fastforest.load(path, mmap=True), Path.rename, []

    def fail_the_second(source, destination):
        sources.append(source)
        if len(sources) == 2:
            raise OSError("no rename")
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", fail_the_second)
    with pytest.raises(OSError, match="no rename"):
        models["tree_regressor"].save(path)
    assert (list(path.parent.iterdir()), type(fastforest.load(path))) == ([path], type(mapped))
