"""Makes the jobs of `ab` and `bisect` import the project's Python code from the commit under test.

That commit's files are in a temporary folder, called the *worktree*.
"""

import os
from collections.abc import Collection
from pathlib import Path

from tipc.commits.checkout import Checkout
from tipc.commits.inside import redirect
from tipc.commits.place import Place

_VARIABLE = "TIPC_WORKTREE"


class Hook:
    """Makes Python run `inside/redirect.py` at start-up, as a `sitecustomize` module on PYTHONPATH.

    For jobs that overwrite PYTHONPATH, the method `add_to` writes a .pth file that runs the same code.
    """

    def __init__(self, checkout: Checkout, place: Place) -> None:
        self._checkout, self._place = checkout, place
        self._folder = place.tree / ".git/tipc"  # Here it is removed with the tree, and no job comes across it.
        self._refusal = self._folder / "refusal"
        self._installed: set[str] = set()

    def reset(self, links: Collection[str]) -> None:
        """Writes the `sitecustomize` module into a fresh copy of a commit. `links` are the paths given to `--link`."""
        top, tree = self._checkout.top, self._place.tree
        # This looks for folders that the worktree lacks, so it must run before those paths are linked into it.
        ignored = {name for name in self._checkout.ignored if (top / name).is_dir() and not (tree / name).exists()}
        self._shared = {str(top / name) for name in ignored | self._checkout.environments}
        self._shared |= {os.path.realpath(top / name) for name in links}
        self._folder.mkdir()
        self._installed.clear()
        self.refuse_copies_of(())

    def refuse_copies_of(self, modules: Collection[str]) -> None:
        """Arranges for a job to be ended if it imports one of these modules from outside the commit under test."""
        self._installed.update(modules)
        arguments = (str(self._checkout.top), str(self._place.tree), self._shared, self._installed, str(self._refusal))
        # The file grows with each change, so Python never reuses the bytecode of an earlier version.
        text = f"{Path(redirect.__file__).read_text()}\n\nstart(*{arguments!a})\n"
        (self._folder / "sitecustomize.py").write_text(text)
        self.moved = redirect.Redirect(*arguments).moved

    def variables(self, python_path: str) -> dict[str, str]:
        entries = python_path.split(":") if python_path else []
        entries = [(entry.startswith("/") and self.moved(entry)) or entry for entry in entries]
        return {"PYTHONPATH": ":".join([str(self._folder), *entries]), _VARIABLE: str(self._place.tree)}

    def add_to(self, site: str) -> None:
        """Loads the hook through a .pth file in the packages folder `site`, which works even under `python -I`.

        Other processes may read that file too, but only the jobs of the commit under test load the hook.
        """
        tree, file = str(self._place.tree), str(self._folder / "sitecustomize.py")
        # A child that was started with an empty environment is recognised by its current folder.
        is_ours = f"os.environ.get({_VARIABLE!a}) == {tree!a} or (os.path.realpath('/proc/self/cwd') + '/')"
        is_ours += f".startswith({tree + '/'!a})"
        code = f"sys.modules['_frozen_importlib_external'].SourceFileLoader('tipc', {file!a}).get_code('tipc')"
        self._place.add_start_up_file(site, f"import os, sys; ({is_ours}) and exec({code}, {{'__name__': 'tipc'}})")

    def take_refusal(self) -> str:
        """Returns why a job was ended for importing the wrong code, or "" if none was. Clears the stored reason."""
        if not self._refusal.exists():
            return ""
        reason = os.fsdecode(self._refusal.read_bytes())
        self._refusal.unlink()
        return reason or "runs code that is not that commit's"
