"""Sorts commands into kinds by their names: file tools, checks, kill commands, job submitters and so on."""

import os
import re
from collections.abc import Sequence


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These tools really run in the sandbox. Any other program is only recorded.
FILE_TOOLS = _names("chmod cp dos2unix install ln mkdir mktemp mv rm rmdir touch truncate unlink")
READERS = _names(
    "awk cat cksum cmp column comm cut diff du egrep fgrep file find fold gawk grep head join jq ls mawk md5sum nl od "
    "paste rev sed sha1sum sha256sum shuf sort stat tac tail uniq wc"
)
TOOLS = (
    FILE_TOOLS
    | READERS
    | _names(
        "arch base64 basename bc date dirname echo envsubst expr false getconf getopt hostname id nproc printenv "
        "printf pwd readlink realpath seq tee test tr true uname which whoami xargs yes"
    )
)
KILLERS = _names("fuser ipcrm kill killall pkill scancel")
POLLERS = _names("curl nc wget")
# These are neither run nor replayed.
IDLE = KILLERS | _names("clear ipcs lsof netstat pgrep pidof ps sacct sinfo sleep squeue ss sync tput")
BUILTINS = _names(
    ". : [ alias bg bind break builtin caller cd command compgen complete compopt continue declare dirs disown echo "
    "enable eval exec exit export false fc fg getopts hash help history jobs kill let local logout mapfile popd printf "
    "pushd pwd read readarray readonly return set shift shopt source suspend test times trap true type typeset ulimit "
    "umask unalias unset wait"
)

is_python = re.compile(r"(.*/)?python[0-9.]*").fullmatch
_QUESTION = re.compile(
    r"python[0-9.]* (-c|-V)\s?.*|.* --version|(python[0-9.]* -m )?pip[0-9.]* (list|show|freeze)\b.*|nvidia-smi.*"
    r"|git (branch|describe|diff|log|rev-parse|show|status|symbolic-ref)\b.*|conda (info|list|env list)\b.*"
    r"|lscpu|free( .*)?",
    re.DOTALL,
)
_REPORT = re.compile(
    r"\S+ (--version|-V)|(python[0-9.]* -m )?pip[0-9.]* (list|freeze)|conda (info|list|env list)\b.*|scontrol show .*"
    r"|nvidia-smi( -L| -q| --(list|query|format)\S+| topo -m| -i \S+)*|git (branch|status|(log|rev-parse) .*)"
    r"|(lscpu|free|df|uptime|lsb_release|gpustat|rocm-smi)( -\w+)*"
)
_ACTIVATION = re.compile(
    r"(conda|mamba|micromamba|pyenv|spack) ((de)?activate|shell|init|load)\b.*|(module|ml|workon|deactivate)( .*)?"
)
_SUBMITTERS = _names("bsub condor_submit env_parallel jbsub llsubmit oarsub pjsub qsub salloc sbatch sem tsp")
_WRAPPERS = _names("env find ionice nice numactl parallel setsid ssh stdbuf sudo taskset time xargs")
_DETACHING = re.compile(r"(tmux|byobu) (.* )?(new|send|split|run)\S*( .*)?|screen (.* )?-\w*[dX].*|setsid -f.*", re.S)


def is_question(words: Sequence[str]) -> bool:
    """Says whether a command only asks for a fact, as `git rev-parse HEAD` does."""
    return _QUESTION.fullmatch(_text(words)) is not None


def is_check(words: Sequence[str]) -> bool:
    """Says whether a command tests some text and answers with its exit status, as `grep` and `diff` do."""
    if words[0].endswith("awk"):
        return re.search(r"\bexit\b *[^ ;}]", " ".join(words[1:])) is not None
    is_jq_test = words[0] == "jq" and any(re.fullmatch(r"-[a-z]*e[a-z]*|--exit-status", word) for word in words)
    return is_jq_test or words[0] in ("cmp", "diff", "egrep", "fgrep", "grep")


def is_report(words: Sequence[str]) -> bool:
    """Says whether a command only describes the machine or its software, as `nvidia-smi` and `pip list` do."""
    return _REPORT.fullmatch(_text(words)) is not None


def submitter(words: Sequence[str]) -> str | None:
    """Returns the program's name if the command hands work to `qsub`, `tmux` or the like, and otherwise `None`."""
    name = os.path.basename(words[0])
    if name in _SUBMITTERS or _DETACHING.fullmatch(_text(words)):
        return name
    inner = " ".join(words[1:]).split() if name in _WRAPPERS else []
    return next((word for word in inner if word in _SUBMITTERS), None)


def is_activation(words: Sequence[str]) -> bool:
    """Says whether a command, such as `conda activate`, changes the variables of the user's own shell."""
    return _ACTIVATION.fullmatch(_text(words)) is not None


def is_removal(words: Sequence[str]) -> bool:
    """Says whether a command removes something, as `docker rm` does, and so fails if it is already gone."""
    return not {"delete", "down", "kill", "remove", "rm", "rmi", "stop", "uninstall"}.isdisjoint(words[1:4])


def is_monitor(words: Sequence[str]) -> bool:
    return os.path.basename(words[0]) in ("nvidia-smi", "tensorboard", "dstat", "vmstat", "iostat", "top", "watch")


def handed_on(words: Sequence[str]) -> str | None:
    """Returns the tool that `xargs`, `find -exec` or `sudo` starts, such as `rm` for `xargs rm -f`, or `None`."""
    if words[0] not in ("xargs", "find", "sudo"):
        return None
    start = next((index for index, word in enumerate(words) if word.startswith(("-exec", "-ok"))), 0)
    names = (word for word in words[start + 1 :] if re.match(r"[A-Za-z./]", word) and len(word) > 1)
    name = os.path.basename(next(names, "echo"))
    # After `sudo`, only commands such as `kill` count.
    return name if name in KILLERS or (name in TOOLS and words[0] != "sudo") else None


def starts_others_unseen(words: Sequence[str]) -> bool:
    pattern = r'system *\(|print[^;}]*[^|]\| *"|" *\| *getline'
    return words[0].endswith("awk") and re.search(pattern, " ".join(words[1:])) is not None


def changes_files(words: Sequence[str]) -> bool:
    name, options = words[0], " ".join(["", *words[1:]])
    if name in ("xargs", "find") and (other := handed_on(words) if name == "xargs" or " -exec" in options else None):
        return other in FILE_TOOLS or (other == "sed" and " -i" in options)
    pattern = {
        "sed": r" -[nErsz]*i| --in-place",
        "sort": r" -o| --output",
        "find": r" -delete\b",
        "awk": r' inplace\b|print.*> *"',
    }.get(name.removeprefix("g").removeprefix("m") if name.endswith("awk") else name)
    return name in FILE_TOOLS or bool(pattern and re.search(pattern, options))


def _text(words: Sequence[str]) -> str:
    return " ".join([os.path.basename(words[0]), *words[1:]])
