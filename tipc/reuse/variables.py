"""Decides which inherited environment variables make a job run again when they change, and hashes their values."""

import hashlib
import os
import re
from collections.abc import Iterable

from tipc.masking import MASK, Masker, is_credential_name
from tipc.model.environment import VARIABLE, Facts
from tipc.model.key import digest
from tipc.processes.command import DEFAULT_ENVIRONMENT

# These differ from one login, terminal or pipeline to the next. A prefix is listed only if users never set it.
_OF_A_SESSION = r"""
    _ PATH (OLD)?PWD HOME USER(NAME)? LOGNAME SHELL SHLVL HOST(NAME)? MAIL(TO|FROM)? TMP(DIR)? TEMP MOTD_SHOWN
    LANG(UAGE)? LC_.* (SSH|XDG|DBUS|SUDO|SYSTEMD|MOSH)_.* KRB5CCNAME GPG_(TTY|AGENT_INFO) (MAN|INFO)PATH
    INVOCATION_ID JOURNAL_STREAM MANAGERPID MEMORY_PRESSURE_.* PS[0-4] PROMPT_COMMAND HIST(SIZE|FILE.*|CONTROL|TIME.*)
    TERM(_.*|CAP|INFO.*)? COLOR(TERM|FGBG) (NO|FORCE)_COLOR CLICOLOR.* LS_?COLORS COLUMNS LINES TMUX.* STY WINDOW(ID)?
    (WAYLAND_)?DISPLAY XAUTHORITY SESSION_MANAGER DESKTOP_SESSION EDITOR VISUAL BROWSER (GIT_)?PAGER LESS(OPEN|CLOSE)?
    (VSCODE|ITERM|KITTY|KONSOLE|GNOME|VTE|WEZTERM|ALACRITTY|ZELLIJ|WSL|WT|JPY|DIRENV)_.* ZELLIJ ZSH GIT_(ASKPASS|EDITOR)
    (STARSHIP|ATUIN|MCFLY|POSH|_?P9K|WARP|GHOSTTY)_.* (.*_)?SESSION_(ID|KEY) (BW|OP)_SESSION(_.*)?
    .*(CREDENTIALS?|TOKEN|SESSION)_EXPIR.* AWS_CONTAINER_.* ECS_(AGENT_URI|CONTAINER_METADATA_.*) IDENTITY_HEADER
    VIRTUAL_ENV(_.*)? _OLD_VIRTUAL_.* _CE_(M|CONDA) _?CONDA_(PREFIX.*|DEFAULT_ENV|SHLVL|PROMPT_MODIFIER|.*EXE|ROOT)
    MAMBA_(EXE|ROOT_PREFIX) PYENV_(ROOT|SHELL|DIR|HOOK_PATH) MAKE(FLAGS|LEVEL|_TERM.*) MFLAGS
    TIPC_(DEBUG|HISTORY|MACHINE|LEASES|HELD_LEASES|JOB_TOKEN|SECRET_\d+) RAY_ADDRESS
    CI (GITHUB|ACTIONS|GITLAB|JENKINS|HUDSON|BUILDKITE|CIRCLE|TRAVIS|SLURMD?|SRUN|PBS|LSB|KUBERNETES)_.*
    BUILDKITE CIRCLECI TRAVIS Image(OS|Version)
    RUNNER_(NAME|OS|ARCH|DEBUG|ENVIRONMENT|TEMP.*|TOOL_CACHE|TRACKING_ID|WORKSPACE|PERFLOG|USER)
    CI_(API|BUILDS?|COMMIT|CONCURRENT|DEFAULT_BRANCH|DEPENDENCY_PROXY|DEPLOY|ENVIRONMENT|EXTERNAL_PULL_REQUEST)(_.*)?
    CI_(JOB|MERGE_REQUEST|NODE|PAGES|PIPELINE|PROJECT|REGISTRY|REPOSITORY|RUNNER|SERVER|TEMPLATE|UPSTREAM)(_.*)?
    CI_(CONFIG_PATH|OPEN_MERGE_REQUESTS|PULL_REQUESTS?|(DISPOSABLE|SHARED)_ENVIRONMENT)
    BUILD_(NUMBER|ID|DISPLAY_NAME|TAG|URL) JOB_((BASE_)?NAME|(DISPLAY_)?URL) RUN_(.*_)?DISPLAY_URL EXECUTOR_NUMBER
    NODE_(NAME|LABELS) WORKSPACE(_TMP)? STAGE_NAME BRANCH_(NAME|IS_PRIMARY) TAG_(NAME|DATE|TIMESTAMP|UNIXTIME)
    CHANGE_(ID|URL|TITLE|AUTHOR.*|TARGET|BRANCH|FORK) GIT_(.*COMMIT|(LOCAL_)?BRANCH|URL|AUTHOR_.*|COMMITTER_.*)
    .*_SERVICE_(HOST|PORT(_.*)?) .*_PORT_\d+_(TCP|UDP)(_.*)?
"""
_CARDS = re.compile(r".*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL")
_NO_CARD = ("", "-1", "none", "void", "NoDevFiles")
_NAME = re.compile(r"\b[A-Z]\w+")
_GUESSABLE = 20  # A shorter secret may be a password that a person chose.


class Variables:
    def __init__(self, mask: Masker, has_pool: bool) -> None:
        self.counted: dict[str, str] = {}  # These count for every job.
        self._of_session: dict[str, str] = {}
        is_of_session = re.compile("|".join(_OF_A_SESSION.split())).fullmatch
        for name, value in sorted({**DEFAULT_ENVIRONMENT, **os.environ}.items()):
            if _CARDS.fullmatch(name):  # It does not matter which cards are visible, only whether any is.
                if value in _NO_CARD and not has_pool:
                    self.counted[VARIABLE + name] = digest("")
            elif not (is_credential_name(name) and MASK in mask(value)):
                # Kubernetes also gives each service a NAME_PORT, which holds its address.
                is_service = name.endswith("_PORT") and f"{name.removesuffix('PORT')}SERVICE_HOST" in os.environ
                table = self._of_session if is_service or is_of_session(name) else self.counted
                table[VARIABLE + name] = _digest_of(name, value, mask)
            elif name.endswith("_TOKEN") and len(value) < _GUESSABLE:
                # Services issue longer tokens, so this may be a model's, as in PLACEHOLDER_TOKEN=cat-toy.
                self._of_session[VARIABLE + name] = _digest_of(name, value, mask)

    def named_in(self, texts: Iterable[str]) -> Facts:
        """Returns the digests of the login and CI variables, such as `HOME` or `CI_JOB_ID`, that these texts mention.

        Such variables differ from one session to the next, so they affect reuse only for a job that mentions them.
        """
        names = (VARIABLE + name for name in _NAME.findall(" ".join(texts)))
        return {name: self._of_session[name] for name in names if name in self._of_session}


def _digest_of(name: str, value: str, mask: Masker) -> str:
    """Returns a digest of a variable's value, ignoring the `user:password` of any URL in it."""
    # Only logins are masked here. Other text that looks like a secret may really be a setting.
    value = Masker({})(value)
    if any(len(secret) < _GUESSABLE and secret in value for secret in mask.secrets):
        # The digest is stored, so trying out passwords against it must be slow.
        return digest(hashlib.scrypt(os.fsencode(value), salt=os.fsencode(name), n=1 << 14, r=8, p=1))
    return digest(value)
