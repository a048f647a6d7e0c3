"""Makes a job import the project from another commit, and not from the user's checkout.

tipc has copied that commit into a folder, called the *worktree*. Imports are redirected by the path of the imported
file, so any kind of editable install works.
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
        """Turns `CHECKOUT/src/a.py` into `WORKTREE/src/a.py`, the same file at the other commit.

        Returns `None` for a path that is not the project's code, such as one in a virtual environment.
        """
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
        """Makes a `sys.path` entry such as `CHECKOUT/src` supply the other commit's modules, from `WORKTREE/src`.

        The entry itself stays in `sys.path`, since the package's metadata might exist only in the checkout.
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
        """Finds a module as usual, but swaps a file of the checkout for the same file at the other commit.

        Some editable installs need this, because they bypass `sys.path` and map module names straight to files.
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
            """Ends a job that loads code straight from the user's checkout, since tipc can redirect only imports."""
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
    """Starts redirecting imports, unless that has been done already."""
    # This can be called twice in one process: from a .pth file, and from `sitecustomize`.
    if not any(getattr(finder, "_tree", None) == tree for finder in sys.meta_path):
        Redirect(checkout, tree, shared, installed, refusal).install()
    if __name__ == "sitecustomize":
        _make_way()


def _make_way() -> None:
    """Runs the user's `sitecustomize`. Python skipped it, because tipc's module of that name came first."""
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    own = sys.modules.pop(__name__)
    try:
        # If the user has none, this raises `ImportError`, which Python ignores at start-up.
        __import__(__name__)
    finally:
        sys.modules.setdefault(__name__, own)
