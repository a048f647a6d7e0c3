"""Finds installed copies of the project among an interpreter's packages."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from filecmp import cmp
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from tipc.commits.checkout import Checkout
from tipc.errors import TipcError

_DECLARATIONS = ("pyproject.toml", "setup.cfg", "setup.py")
_NAME = re.compile(r"""(?m)(?:^|[(,])\s*name\s*=\s*["']?([\w.-]+)""")
_BUILT = (".so", "_editable_loader.py")  # The loader of meson-python builds in the checkout on import.


class Installs:
    def __init__(self, checkout: Checkout, tree: Path) -> None:
        self._checkout, self._tree = checkout, tree
        self._folders = {canonicalize_name(checkout.top.name): "."}  # It maps the project's packages to folders.
        for name in sorted(checkout.tracked, key=len, reverse=True):
            if os.path.basename(name) in _DECLARATIONS:
                with suppress(OSError):
                    names = _NAME.findall((checkout.top / name).read_text(errors="replace"))
                    self._folders |= dict.fromkeys(map(canonicalize_name, names), os.path.dirname(name) or ".")
        stems = (name.removesuffix(".py") for name in checkout.tracked if name.endswith(".py"))
        paths = [stem.removesuffix("/__init__").split("/") for stem in stems]
        self._modules = {".".join(parts[start:]) for parts in paths for start in range(len(parts))}

    def modules_in(self, folders: Sequence[str]) -> set[str]:
        """Returns the project's modules that are installed in these folders, as copies or as editable installs."""
        found: set[str] = set()
        for package in distributions(path=list(folders)):
            if self._is_in_tree(str(package.locate_file(""))):
                continue
            name, (source, is_editable) = package.metadata.get("Name", ""), _origin(package)  # type: ignore[attr-defined]
            if source and self._is_in_tree(source):
                raise TipcError(
                    f"a job has installed {name} from the worktree into {package.locate_file('')}, which both sides "
                    "use; install it again from the checkout, and leave that job out"
                )
            folder = self._checkout.name_of(source) if source else None
            if folder not in self._checkout.tracked:
                folder = self._folders.get(canonicalize_name(name))
            if folder is None or self._is_same_on_both_sides(folder):
                continue
            files = [line.partition(",")[0] for line in (package.read_text("RECORD") or "").splitlines()]
            if is_editable and (built := [file for file in files if file.endswith(_BUILT)]):
                raise TipcError(
                    f"the editable install of {name} has compiled code ({built[0]}), which would be the same at every "
                    "commit; let a step build the project into a virtual environment in its {{ job.dir }}"
                )
            found.update((package.read_text("top_level.txt") or "").split(), [name.replace("-", "_")])
            found.update(_modules(files))
        return found & self._modules

    def copies_in(self, folder: str) -> set[str]:
        """Returns the names of the project's packages that have a copy in a folder such as `build/lib`."""
        return {file.parent.name for file in Path(folder).glob("*/__init__.py")} & self._modules

    def _is_in_tree(self, path: str) -> bool:
        return Path(path).resolve().is_relative_to(self._tree)

    def _is_same_on_both_sides(self, folder: str) -> bool:
        """Says whether the folder's tracked files are the same in the user's checkout and at the other commit.

        If so, as with an unchanged vendored library, jobs can safely import an installed copy of the folder.
        """
        top, names = self._checkout.top, [name for name in self._checkout.tracked if name.startswith(f"{folder}/")]
        with suppress(OSError):
            return bool(names) and all(
                (top / name).is_dir() or cmp(top / name, self._tree / name, shallow=False) for name in names
            )
        return False


def _origin(package: Distribution) -> tuple[str, bool]:
    """Returns the folder from which the package was installed, and whether it is editable."""
    with suppress(ValueError, LookupError, TypeError):
        origin = json.loads(package.read_text("direct_url.json") or "")
        return unquote(origin["url"].removeprefix("file://")), bool(origin["dir_info"].get("editable"))
    return "", False


def _modules(files: Iterable[str]) -> Iterator[str]:
    """Yields the top-level modules among these files. For example, `a/__init__.py` and `a/b.py` give just `a`."""
    stems = {file.removesuffix(".py").removesuffix("/__init__") for file in files if file.endswith(".py")}
    # In a namespace package `ns`, which has no `__init__.py`, the file `ns/a.py` gives `ns.a`.
    return (stem.replace("/", ".") for stem in stems if os.path.dirname(stem) not in stems)
