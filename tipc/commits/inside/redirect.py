"""Redirects a Python process's imports from the user's checkout to the worktree.

It looks at the path of each imported file, so it works with any kind of editable install.
"""

# Import only modules that Python has already loaded, since a file of the project could shadow any other.
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_external = sys.modules["_frozen_importlib_external"]  # This has the classes of `importlib.machinery`.
_FROM_CHECKOUT = "runs {}, which is the checkout's and not that commit's; name it by a relative path"
_FROM_A_COPY = (
    "imports {} from {}, a copy that is the same at every commit; "
    "install this checkout with `pip install -e .`, or put its sources on PYTHONPATH"
)


class Redirect:
    def __init__(self, checkout: str, tree: str, shared: "set[str]", installed: "set[str]", refusal: str) -> None:
        self._checkout, self._tree = checkout, tree
        self._shared = shared  # Both sides use these paths in the checkout, such as a virtual environment.
        self._installed = installed  # The environment may have a copy of these modules of the project.
        self._refusal = refusal  # This file tells tipc why a job was ended.
        self._real_folders: dict[str, str] = {}
        self._sought: set[str] = set()

    def moved(self, path: str) -> "str | None":
        """Returns the path's counterpart in the worktree, if it leads to the project's code in the checkout."""
        folder, name = os.path.split(os.path.abspath(os.fsdecode(path)))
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
        """Redirects imports from a checkout folder on `sys.path`, such as `src`, to the same folder in the worktree.

        `sys.path` itself is left alone, since the package's metadata may exist only in the checkout.
        """
        moved = self.moved(entry)
        if moved is None:
            raise ImportError
        if not os.path.isfile(entry):
            return _external.FileFinder(moved, *_external._get_supported_file_loaders())
        if not moved.endswith((".zip", ".egg", ".whl")):  # Python also calls path hooks for the script that it runs.
            self._refuse(_FROM_CHECKOUT.format(entry))
        return __import__("zipimport").zipimporter(moved)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        """Finds a module as usual, but takes it from the worktree if the usual file is in the checkout.

        This is for editable installs that map module names straight to files, without using `sys.path`.
        """
        spec = self._ask_others(name, path, target)
        if spec is None or not (spec.has_location and spec.origin):
            return spec
        moved = self.moved(spec.origin)
        if moved and not os.path.exists(moved):
            raise ModuleNotFoundError(f"No module named {name!r} at this commit", name=name)
        if moved:
            return _external.spec_from_file_location(name, moved)
        if name in self._installed and not os.path.realpath(spec.origin).startswith(self._tree + "/"):
            self._refuse(_FROM_A_COPY.format(name, os.path.realpath(spec.origin)))
        return spec

    def _ask_others(self, name: str, path: "Any", target: "Any") -> "Any":
        if name in self._sought:  # Another finder has asked all the finders in turn.
            return None
        self._sought.add(name)
        try:
            later = sys.meta_path[sys.meta_path.index(self) + 1 :]
            specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
            return next(filter(None, specs), None)
        finally:
            self._sought.discard(name)

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        sys.path_hooks.insert(0, self.path_hook)
        for entry in [entry for entry in sys.path_importer_cache if self.moved(entry)]:
            del sys.path_importer_cache[entry]
        get_code = _external.SourceFileLoader.get_code

        def guarded(loader: "Any", name: str) -> "Any":
            """Ends the job if it loads one of the checkout's files by its path. Such a load cannot be redirected."""
            if self.moved(loader.path):
                self._refuse(_FROM_CHECKOUT.format(loader.path))
            return get_code(loader, name)

        _external.SourceFileLoader.get_code = guarded

    def _refuse(self, reason: str) -> None:
        """Records the reason and ends the process. An exception would not do, since the job might catch it."""
        try:
            with open(self._refusal, "wb") as file:
                file.write(os.fsencode(reason))
            os.write(2, os.fsencode(f"tipc: this job {reason}\n"))
        finally:
            os._exit(1)


def start(checkout: str, tree: str, shared: "set[str]", installed: "set[str]", refusal: str) -> None:
    """Starts redirecting imports. It is safe to call twice, as happens with both a .pth file and `sitecustomize`."""
    if not any(getattr(finder, "_tree", None) == tree for finder in sys.meta_path):
        Redirect(checkout, tree, shared, installed, refusal).install()
    if __name__ == "sitecustomize":
        _make_way()


def _make_way() -> None:
    """Runs the environment's own `sitecustomize`, which this module hides by having the same name.

    If there is none, Python ignores the `ImportError`.
    """
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    finally:
        sys.modules.setdefault(__name__, own)
