"""Works out, for each Slurm node, how many cards tipc can use and how many jobs fit."""

import math
import re
from typing import NamedTuple

from tipc.execute.executor import Machine
from tipc.executors.slurm.client import SlurmClient
from tipc.executors.slurm.messages import NO_SUCH_NODE

_NODE_OF_ALLOCATION = re.compile(r"^\s+Nodes=(\S+) CPU_IDs=(\S+) Mem=(\d+)\S* GRES=(\S*)", re.MULTILINE)
_CARDS = re.compile(r"\b(gpu(?::[^:,(]*[^:,(\d][^:,(]*)?):(\d+)")  # This matches gpu:2 and gpu:a100:2.
_UNUSABLE = re.compile(r"down|drain|drng|fail|maint|inval")
_PLACED = re.compile(r"using (\d+) processors .* in partition (\S+)")
_SIZE = re.compile(r"(\d+)([KMGT]?)B?", re.IGNORECASE)


class _Kind(NamedTuple):
    """Describes a node's hardware, so that tipc can ask Slurm once about all nodes of the same kind."""

    cpus: str
    megabytes: str
    gres: str
    features: str


def machines(client: SlurmClient, asked: int | None) -> list[Machine]:
    """Lists the nodes that the run can use, and how many jobs fit on each. `asked` is the number of CPUs per job."""
    config = _settings(client.ask("scontrol", "show", "config"))
    if client.allocation:
        return _of_allocation(client, client.allocation, config, asked)
    return _of_partition(client, config, asked)


def _of_allocation(client: SlurmClient, allocation: str, config: dict[str, str], asked: int | None) -> list[Machine]:
    found = []
    details = client.ask("scontrol", "--details", "show", "job", allocation)
    for names, ranges, megabytes, gres in _NODE_OF_ALLOCATION.findall(details):
        rows = client.ask("sinfo", "--noheader", "--all", "--Node", f"--nodes={names}", "--format=%N %Z").splitlines()
        for threads in dict(map(str.split, rows)).values():
            # Without CR_CPU, Slurm hands out whole cores.
            unit = 1 if "CR_CPU" in config.get("SelectTypeParameters", "") else int(threads)
            cpus = math.ceil(int(asked or client.option("--cpus-per-task", "-c") or 1) / unit) * unit
            jobs = _size_of_ranges(ranges) / cpus
            if int(megabytes) and (memory := _requested_megabytes(client, cpus)):
                jobs = min(jobs, int(megabytes) / memory)
            found.append(Machine(_count_cards(gres, client.card_kind), jobs))
    return found


def _of_partition(client: SlurmClient, config: dict[str, str], asked: int | None) -> list[Machine]:
    found = []
    for kind, names in _usable_nodes(client).items():
        # Only Slurm knows whether such a node meets a constraint, and how many processors a job really takes there.
        answer = client.trial(0, None, f"--nodelist={names[0]}").stderr
        if NO_SUCH_NODE.search(answer):
            continue
        placed = _PLACED.search(client.trial(0, asked, f"--nodelist={names[0]}").stderr if asked else answer)
        cpus = int(placed[1] if placed else asked or client.option("--cpus-per-task", "-c") or 1)
        jobs = int(kind.cpus) / cpus
        if "MEMORY" in config.get("SelectTypeParameters", "").upper():
            memory = _requested_megabytes(client, cpus)
            if memory is None:
                partition = _settings(client.ask("scontrol", "show", "partition", placed[2])) if placed else {}
                memory = _default_megabytes(partition, cpus) or _default_megabytes(config, cpus)
            jobs = min(jobs, int(kind.megabytes) / memory if memory else 1)  # With no size, a job takes it all.
        found += [Machine(_count_cards(kind.gres, client.card_kind), jobs)] * len(names)
    return found


def _usable_nodes(client: SlurmClient) -> dict[_Kind, list[str]]:
    partition = client.option("--partition", "-p") or client.environment.get("SLURM_PARTITION")
    words = ["sinfo", "--noheader", "--Node", "--format=%N|%P|%t|%c|%m|%G|%f"]
    words += [f"--partition={partition}"] if partition else []
    words += [f"--nodes={chosen}"] if (chosen := client.option("--nodelist", "-w")) else []
    excluded = client.option("--exclude", "-x")
    seen = set(client.ask("scontrol", "show", "hostnames", excluded).split() if excluded else ())
    kinds: dict[_Kind, list[str]] = {}
    for name, its_partition, state, *kind in (line.split("|", 6) for line in client.ask(*words).splitlines()):
        if (partition or its_partition.endswith("*")) and not _UNUSABLE.match(state) and name not in seen:
            seen.add(name)
            kinds.setdefault(_Kind(*kind), []).append(name)
    return kinds


def _requested_megabytes(client: SlurmClient, cpus: int) -> float | None:
    for option, times in (("--mem", 1), ("--mem-per-cpu", cpus)):
        if size := _SIZE.fullmatch(client.option(option) or ""):
            return int(size[1]) * math.pow(1024, "KMGT".index(size[2].upper() or "M") - 1) * times
    return None


def _default_megabytes(settings: dict[str, str], cpus: int) -> int | None:
    for name, times in (("DefMemPerNode", 1), ("DefMemPerCPU", cpus)):
        if settings.get(name, "").isdecimal():
            return int(settings[name]) * times
    return None


def _settings(text: str) -> dict[str, str]:
    return dict(re.findall(r"(\w+) *= *(\S+)", text))


def _count_cards(gres: str, wanted: str) -> int:
    return sum(int(number) for kind, number in _CARDS.findall(gres) if wanted in ("gpu", kind))


def _size_of_ranges(text: str) -> int:
    """Counts the numbers in a list of ranges such as `0-3,8`."""
    return sum(int(part.rpartition("-")[2]) - int(part.partition("-")[0]) + 1 for part in text.split(","))
