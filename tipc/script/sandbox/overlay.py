"""Provides copy-on-write files for a script that runs under Landlock.

When the script first changes the file /a/b, tipc copies it to `root`/a/b. From then on, the script gets the copy.
In this module, a "path" is the name that the script uses, and a "location" is where the file really is.
"""

import errno
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

DEVICES = tuple(f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom"))
HIDDEN = ("/dev", "/run")  # These hold the terminals, sockets and pipes of other programs.


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


class Overlay:
    def __init__(self, root: str, folders: Sequence[str]) -> None:
        """Sets up the overlay. `root` is the folder that will hold the copies of changed files.

        `folders` lists places where the script is allowed to write, even if the user lacks permission there.
        """
        self._root, self._folders = root, folders
        # `root` already holds the recorder's own files, which the script sees as /.tipc.
        self._copied = {"/", "/.tipc", *HIDDEN}  # If one of these paths has no copy, the script has deleted it.
        self._merged = {"/"}  # In these copied folders, uncopied entries are still the real files.
        self._shown = {*DEVICES, *(folder for folder in folders if folder.startswith(("/dev/", "/run/")))}
        for folder in ("/dev/shm", "/run", *self._shown.difference(DEVICES)):
            os.makedirs(root + folder, exist_ok=True)
        for name, target in {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}.items():
            os.symlink(f"/proc/self/fd{target}", f"{root}/dev/{name}")
        # A script that clears /tmp must not meet the copies themselves.
        self._copy(_parent(scratch := _parent(root)))
        self._copied.add(scratch)

    def locate(self, path: str) -> str:
        """Returns the path of the file's copy if it has one, and otherwise `path` itself."""
        above = path
        while above not in self._copied:
            if above in self._shown:
                return path
            above = _parent(above)
        return path if above != path and above in self._merged else self._root + path

    def as_seen(self, location: str) -> str:
        return location.removeprefix(self._root) or "/" if is_within(location, self._root) else location

    def resolve(self, start: str, path: str, *, follows: bool) -> str:
        """Makes a path absolute, and follows its symbolic links as the script sees them, except for those in /proc."""
        waiting, links = path.split("/")[::-1], 0
        reached = "/" if path.startswith("/") else start
        while waiting:
            name = waiting.pop()
            if name in (".", ".."):
                if not stat.S_ISDIR(os.stat(self.locate(reached)).st_mode):
                    raise failure(errno.ENOTDIR)
                reached = _parent(reached) if name == ".." else reached
            elif name:
                folder, reached = reached, f"{reached.rstrip('/')}/{name}"
                if reached.startswith("/proc/"):
                    return "/".join([reached, *waiting[::-1]])
                if (waiting or follows) and (target := self._link_target(reached)):
                    if (links := links + 1) > 40:
                        raise failure(errno.ELOOP)
                    waiting += target.split("/")[::-1]
                    reached = "/" if target.startswith("/") else folder
        return reached

    def _link_target(self, path: str) -> str | None:
        if path in self._merged:
            return None
        try:
            return os.readlink(self.locate(path))
        except OSError:
            return None

    def for_listing(self, path: str) -> str:
        """Returns the folder to open when the script lists `path`."""
        # The folder's copy holds only the changed files. Add an empty placeholder for each unchanged one.
        if path in self._merged:
            with suppress(PermissionError), self._same_times(path), os.scandir(path) as entries:
                for entry in entries:
                    if entry.path not in self._copied and not os.path.lexists(location := self._root + entry.path):
                        if entry.is_symlink():
                            os.symlink("unused", location)
                        elif entry.is_dir():
                            os.mkdir(location)
                        else:
                            os.mknod(location)
        return self.locate(path)

    def for_writing(self, path: str, *, keeps_content: bool = True) -> str:
        """Copies a real file that the script is about to change, and returns the path at which to write instead."""
        if is_within(path, "/.tipc") and not path.startswith("/.tipc/events/"):
            raise failure(errno.EROFS)
        if (location := self.locate(path)) != path or path in DEVICES or path.startswith("/proc/"):
            return location
        if not os.path.isdir(self.locate(folder := _parent(path))):
            return location  # The kernel will report the missing folder.
        is_given = folder in ("/", *self._folders) or path in self._folders or is_within(path, self._folders[0])
        if is_within(path, "/sys") or not (is_given or os.access(folder, os.W_OK)):
            raise failure(errno.EROFS)
        self._copy(path, keeps_content)
        return self._root + path

    def for_emptying(self, path: str) -> str:
        return self.for_writing(path, keeps_content=not os.access(self.locate(path), os.W_OK))

    def for_removing(self, path: str, *, is_folder: bool) -> str:
        if not os.path.lexists(location := self.locate(path)):
            return location
        location = self.for_writing(path, keeps_content=is_folder)
        if is_folder and path in self._merged and not os.listdir(self.for_listing(path)):
            self._merged.remove(path)
        return location

    def for_moving(self, path: str) -> str:
        """Copies a file or a whole folder that the script is about to rename, and returns the copy's path."""
        location = self.for_writing(path)
        # Even unchanged files are copied. After `mv a b`, the script looks for `b/x`, but the real file is still `a/x`.
        if path in self._merged:
            for name in os.listdir(self.for_listing(path)):
                self.for_moving(f"{path}/{name}")
            self._merged.remove(path)
        return location

    def _copy(self, path: str, keeps_content: bool = True) -> None:
        if self.locate(path) != path:
            return
        self._copy(_parent(path))
        if os.path.lexists(path):
            status, location = os.lstat(path), self._root + path
            with self._same_times(_parent(path)):
                if stat.S_ISDIR(status.st_mode):
                    os.makedirs(location, exist_ok=True)
                    self._merged.add(path)
                else:
                    self._copy_file(path, status.st_mode, keeps_content)
            with self.pinned(location) as copy:
                if not stat.S_ISLNK(status.st_mode):
                    os.chmod(copy, stat.S_IMODE(status.st_mode) & 0o1777 | (0o700 if path in self._merged else 0))
                os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
        self._copied.add(path)

    def _copy_file(self, path: str, mode: int, keeps_content: bool) -> None:
        location = self._root + path
        with suppress(FileNotFoundError):
            os.unlink(location)  # This removes a placeholder that `for_listing` made.
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(path), location)
        elif stat.S_ISREG(mode) and keeps_content:
            with open(path, "rb") as source, open(location, "xb") as target:
                shutil.copyfileobj(source, target)
        else:
            os.mknod(location)

    @contextmanager
    def _same_times(self, folder: str) -> Iterator[None]:
        with self.pinned(self._root + folder) as copy:
            status = os.stat(copy)
            yield
            os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))

    @contextmanager
    def pinned(self, location: str) -> Iterator[str]:
        """Yields a safe path to a copied file, for use with `chmod` and `utime`.

        Landlock does not restrict those calls. With an ordinary path, the script could swap in a symbolic link and so
        change a real file.
        """
        descriptor = os.open(location, os.O_PATH | os.O_NOFOLLOW)
        try:
            if not is_within(os.readlink(name := f"/proc/self/fd/{descriptor}"), self._root):
                raise failure(errno.EROFS)
            yield name
        finally:
            os.close(descriptor)
