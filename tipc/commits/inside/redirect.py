"""Makes a Python import from the worktree whatever it would have imported from the user's checkout.

It looks at where imports lead, so it need not know how each installer arranges an editable install. It imports only
what Python has loaded by now, to cost no time and so that no file of the project can stand in for a module.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_external = sys.modules["_frozen_importlib_external"]  # what `importlib.machinery` offers


class Redirect:
    def __init__(self, checkout: str, tree: str, shared: "set[str]", refusal: str) -> None:
        """`shared` are the paths in the checkout that both sides use, and `refusal` is a file that tipc reads."""
        self._checkout, self._tree, self._shared, self._refusal = checkout, tree, shared, refusal
        self._real_folders: dict[str, str] = {}

    def moved(self, path: str) -> "str | None":
        """Its counterpart in the worktree, if it leads to the project's code in the checkout."""
        folder, name = os.path.split(os.path.abspath(path))
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder)
        real = os.path.join(self._real_folders[folder], name)
        part = real = os.path.realpath(real) if os.path.islink(real) else real
        if not (real + "/").startswith(self._checkout + "/"):
            return None
        while part != self._checkout:
            if part in self._shared or os.path.basename(part) in ("site-packages", "dist-packages"):
                return None
            part = os.path.dirname(part)
        return self._tree + real[len(self._checkout) :]

    def path_hook(self, entry: str) -> "Any":
        """Serves an entry of `sys.path` from the worktree. The entry stays, since an install's metadata lies there."""
        moved = self.moved(entry)
        if moved is None or entry.startswith("__editable__"):  # setuptools' entry for namespaces is no path
            raise ImportError
        if not os.path.isfile(entry):
            return _external.FileFinder(moved, *_external._get_supported_file_loaders())
        if not entry.endswith((".zip", ".egg", ".whl")):  # Python also asks this of the script that it is to run
            self._refuse(entry)
        return __import__("zipimport").zipimporter(moved)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        """Corrects the other finders, of which some have a table of files."""
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue
            moved = self.moved(spec.origin) if spec.has_location and spec.origin else None
            if moved is None:
                return spec
            if not os.path.exists(moved):
                raise ModuleNotFoundError(f"No module named {name!r} at this commit", name=name)
            return _external.spec_from_file_location(name, moved)
        return None

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        sys.path_hooks.insert(0, self.path_hook)
        for entry in [entry for entry in sys.path_importer_cache if self.moved(entry)]:
            del sys.path_importer_cache[entry]
        get_code = _external.SourceFileLoader.get_code

        def guarded(loader: "Any", name: str) -> "Any":
            """Catches what goes round the finders, such as a file that is loaded by its path."""
            if self.moved(loader.path):
                self._refuse(loader.path)
            return get_code(loader, name)

        _external.SourceFileLoader.get_code = guarded

    def _refuse(self, path: str) -> None:
        """It ends the process, since the job might catch an exception and carry on."""
        try:
            os.write(2, os.fsencode(f"tipc: this job is at another commit, so it must not run {path}\n"))
            with open(self._refusal, "wb") as file:
                file.write(os.fsencode(path))
        finally:
            os._exit(1)


def start(checkout: str, tree: str, shared: "set[str]", refusal: str) -> None:
    """A process may come here twice: through a .pth file, and as `sitecustomize`."""
    if not any(getattr(finder, "_tree", None) == tree for finder in sys.meta_path):
        Redirect(checkout, tree, shared, refusal).install()
    if __name__ == "sitecustomize":
        _make_way()


def _make_way() -> None:
    """Runs the `sitecustomize` that this one hides. If there is none, `site` expects the error."""
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    finally:
        sys.modules.setdefault(__name__, own)
