"""Finds out which packages a Python interpreter has installed."""

import json
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from tipc import git
from tipc.model.environment import UNREADABLE
from tipc.model.key import digest
from tipc.reuse.installed_files import added_by_hand
from tipc.stamps import content_digest, names_in

# The probe imports nothing, so that it is quick, and so that no file of the project can stand in for a module.
_PROBE = "import sys; print('\\0'.join(['', 'tipc', sys.version, sys.prefix, sys.base_prefix] + sys.path + ['']))"
_PROBE_SECONDS = 20
_MOST_FILES = 50_000  # This limit is for one folder of sources.
_PACKAGE = re.compile(r"([^-]+)(?:-([^-]+).*)?\.(?:dist-info|egg-info|egg)")


class UnreadableError(Exception):
    """tipc cannot find out which packages a job would use, as when the job runs inside `docker`."""


class Installation(NamedTuple):
    facts: dict[str, str]
    sources: list[str]  # These folders hold editable installs, whose code changes without a new version.
    watched: list[str]  # These folders change when a package is installed or removed.

    @property
    def sites(self) -> list[str]:
        return [folder for folder in self.watched if folder.endswith("-packages")]


def ask(python: str, cwd: str, env: Mapping[str, str]) -> Installation | None:
    """Starts the interpreter to learn which packages it has. Returns `None` if it does not start, or is no Python."""
    try:
        if _ignores_its_arguments(python):
            return None
        output = subprocess.run(
            [python, "-c", _PROBE], cwd=cwd, env=env, input=b"", capture_output=True, timeout=_PROBE_SECONDS
        ).stdout
        version, prefix, base, *path = os.fsdecode(output).partition("\0tipc\0")[2].split("\0")[:-1]
    except subprocess.TimeoutExpired:
        return Installation({UNREADABLE: f"{python} did not answer within {_PROBE_SECONDS} s"}, [], [])
    except (OSError, ValueError):
        return None
    conda = os.path.join(prefix, "conda-meta")
    found = Installation({"Python": f"{version.partition(' ')[0]}#{digest(version)}"}, [], [conda])
    for folder in filter(None, path):
        if folder.endswith(("site-packages", "dist-packages")):
            found.watched.append(folder)
            _add_packages(folder, found)
        elif not folder.startswith(os.path.join(base, "lib")):
            found.sources.append(folder)
    if added := [name for site in found.sites for name in added_by_hand(site)]:  # A deleted file leaves no time.
        found.facts["the code added to site-packages"] = f"#{digest(added)}"
    for record in names_in(conda):  # Libraries such as cuDNN and MKL are listed only here.
        if (parts := re.fullmatch(r"(.+)-(.+)-(.+)\.json", record)) and parts[1] != "python":
            found.facts.setdefault(_normalised(parts[1]), f"{parts[2]}#{digest(parts[3])}")
    return found


def _ignores_its_arguments(program: str) -> bool:
    """Tells whether `program` is a shell script that never passes its arguments on.

    tipc lists packages by running `PROGRAM -c ...`. Such a script would ignore the `-c`, and might start a training.
    """
    with open(program, "rb") as file:
        is_shell_script = re.match(rb"#!.*[/ ](ba|da)?sh\b", file.readline(200)) is not None
        return is_shell_script and not re.search(rb"\$\{?[@*]", file.read())


def sources_digest(folder: str) -> str:
    """Returns a digest of the code in a folder or an archive.

    The digest is empty for the project's own code, which already counts among a job's files.
    """
    if not os.path.exists(folder) or _is_of_project(folder):
        return ""
    paths = _modules(folder) if os.path.isdir(folder) else [folder]
    return digest([(path.removeprefix(folder), content_digest(path)) for path in paths])


def _add_packages(folder: str, found: Installation) -> None:
    for entry in names_in(folder):
        if package := _PACKAGE.fullmatch(entry):
            name, path = _normalised(package[1]), os.path.join(folder, entry)
            # RECORD has a hash of each file, so it tells two builds of one version apart, but not two installs of one.
            digests = (content_digest(f"{path}/{each}") for each in ("RECORD", "METADATA", "PKG-INFO"))
            build = digest(next((each for each in digests if each != "absent"), ""))
            found.facts[f"another {name}" if name in found.facts else name] = f"{package[2] or ''}#{build}"
            with suppress(OSError, ValueError, LookupError), open(f"{path}/direct_url.json", "rb") as file:
                origin = json.load(file)
                if origin["dir_info"]["editable"]:
                    found.sources.append(unquote(origin["url"].removeprefix("file://")))


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _is_of_project(folder: str) -> bool:
    try:
        git.output("check-ignore", "-q", folder)
        return False
    except git.GitError as error:
        if error.status == 1:  # Any other status means that the folder is outside this repository.
            return True
    return os.path.join(folder, "").startswith(os.path.join(os.getcwd(), ""))


def _modules(top: str) -> Iterator[str]:
    seen = 0
    for folder, folders, files in os.walk(top, followlinks=True):
        if (seen := seen + 1 + len(files)) > _MOST_FILES:
            raise UnreadableError(f"Python imports from {top}, which has over {_MOST_FILES:,} files")
        is_venv = "pyvenv.cfg" in files
        folders[:] = sorted(name for name in folders if not (is_venv or name.startswith((".", "__pycache__"))))
        yield from (os.path.join(folder, name) for name in sorted(files) if name.endswith((".py", ".so")))
