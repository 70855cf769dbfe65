"""Writes a file whole or not at all, even while others have the old one mapped."""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

WRITE_BUFFER_BYTES = 1 << 20
"""Gathers the arrays of many small trees into one system call."""
ACCESS_LIST = "system.posix_acl_access"
"""The extended attribute in which Linux keeps what `setfacl` grants."""


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path`, with its access rights, once it is on disk."""
    name = os.fspath(path)
    target = Path(os.path.realpath(path))  # a link keeps pointing at the model
    exists = target.exists()
    if exists:
        _check_replaceable(target, name)
    draft = _hidden_beside(target)
    mode = 0o600 if exists else 0o666  # nobody may open it before it has the old file's rights
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL | BINARY, mode)
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None
    try:
        with os.fdopen(descriptor, "wb", WRITE_BUFFER_BYTES) as file:
            if exists:
                _copy_rights(target, descriptor, name)
            yield file
            file.flush()
            os.fsync(descriptor)
        _put_in_place(draft, target, name)
    finally:
        draft.unlink(missing_ok=True)


def _check_replaceable(target: Path, name: str) -> None:
    """A rename asks only for the folder's permission, so the file's own is checked here."""
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write to {name!r}: it is a folder. Name a file.")
    if not target.is_file():
        raise OSError(f"Cannot replace {name!r}: it is not a regular file.")
    # `os.access` alone would let root replace a file that was made read-only to protect it.
    if not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(
            f"Cannot replace {name!r}: it is read-only. Make it writable, or name another file."
        )


def _hidden_beside(target: Path) -> Path:
    return target.with_name(f".fastforest-{uuid4().hex}.tmp")


if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes import wintypes

    BINARY = os.O_BINARY
    GENERIC_READ, SHARE_READ_WRITE_DELETE, OPEN_EXISTING = 0x80000000, 7, 3
    _create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
    _create_file.restype = wintypes.HANDLE
    _create_file.argtypes = (
        *(wintypes.LPCWSTR, wintypes.DWORD, wintypes.DWORD, wintypes.LPVOID),
        *(wintypes.DWORD, wintypes.DWORD, wintypes.HANDLE),
    )

    def open_replaceable(path: str | os.PathLike[str]) -> BufferedReader:
        """Opens a file to read. Unlike `open`, it lets others rename the file meanwhile."""
        name = os.fspath(path)
        handle = _create_file(
            name, GENERIC_READ, SHARE_READ_WRITE_DELETE, None, OPEN_EXISTING, 0, None
        )
        if handle == wintypes.HANDLE(-1).value:
            code = ctypes.get_last_error()
            raise OSError(None, ctypes.FormatError(code), name, code)
        return os.fdopen(msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT), "rb")

    def _copy_rights(target: Path, descriptor: int, name: str) -> None:
        """A new file has the rights that its folder hands down."""

    def _put_in_place(draft: Path, target: Path, name: str) -> None:
        """Windows will not replace a mapped file, but it will rename one."""
        with suppress(PermissionError):
            draft.replace(target)
            return
        old = _hidden_beside(target)
        try:
            target.rename(old)
        except OSError as error:
            raise PermissionError(
                f"Cannot replace {name!r}: another program has it open, or its folder forbids it. "
                "Close the file there, or name another one."
            ) from error
        try:
            draft.rename(target)
        except BaseException:
            old.rename(target)
            raise
        with suppress(OSError):  # the new file is in place, whatever becomes of the old one
            os.close(os.open(old, os.O_RDONLY | os.O_TEMPORARY))  # goes with its last reader

else:
    BINARY = 0

    def open_replaceable(path: str | os.PathLike[str]) -> BufferedReader:
        """Opens a file to read, which never keeps others from replacing it here."""
        return Path(path).open("rb")

    def _copy_rights(target: Path, descriptor: int, name: str) -> None:
        """The group, the mode, Linux's access list and, if root is saving, the owner."""
        old = target.stat()
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.fchown(descriptor, owner, group)
        group_matters = (old.st_mode >> 3 ^ old.st_mode) & 0o5  # it may read what others may not
        if group_matters and os.fstat(descriptor).st_gid != old.st_gid:
            raise PermissionError(
                f"Cannot replace {name!r}: its group {old.st_gid} would lose access, because you "
                "are not a member. Change the file's group, or name another file."
            )
        if sys.platform == "linux":
            with suppress(OSError):  # the folder may have handed down a list that the file lacks
                os.removexattr(descriptor, ACCESS_LIST)
            with suppress(OSError):  # most files have no list
                os.setxattr(descriptor, ACCESS_LIST, os.getxattr(target, ACCESS_LIST))
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))

    def _put_in_place(draft: Path, target: Path, name: str) -> None:
        """The rename survives a power cut only once the folder is on disk too."""
        draft.replace(target)
        try:
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError as error:
            # A folder may be closed to reading, and some network file systems cannot sync one.
            if error.errno not in (errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOTSUP):
                raise
