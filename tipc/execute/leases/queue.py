"""Decides which run gets each card next, when several runs share a machine.

A run reserves each job's cards with a lease. If the cards are taken, the run joins a queue, and later runs leave those
cards alone. On its turn, the run starts one job and then goes to the back of the queue.

A job takes all its cards at once or none, so two runs cannot deadlock.
"""

import os
import pwd
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from tipc.errors import RunError, TipcError, listing
from tipc.execute.cards import MachineCards
from tipc.execute.leases.folder import VARIABLE, LeaseFolder, Posting, folder_path
from tipc.execute.leases.identity import Identity, granted_cards
from tipc.schedule.cards import WHOLE, Loads, add_loads
from tipc.schedule.graph import Node
from tipc.schedule.other_runs import OtherRuns
from tipc.text import one_line

HELD_VARIABLE = "TIPC_HELD_LEASES"  # A tipc that runs inside a job must not wait for that job's own cards.
_SECONDS_BETWEEN_LOOKS = 0.04
_SILENT_SECONDS = 3  # A run that has not touched its place in the queue for this long is suspended, and is passed over.
_SECONDS_BETWEEN_NOTICES = 60


class _Claim(NamedTuple):
    """Another run's claim on cards that this run wants too. The other run either holds them or is waiting for them."""

    posting: Posting
    cards: list[str]
    load: float
    may_wait: bool  # The holder may itself be waiting: it is a service, or runs a tipc that waits for cards.

    @property
    def is_lease(self) -> bool:
        return self.posting.name.startswith("lease")


class Leases(OtherRuns):
    def __init__(self, machine: MachineCards, cards: Collection[str], say: Callable[[str], None]) -> None:
        """Opens the lease folder. `cards` lists every card that this run might use, and `say` prints a notice."""
        self._say, self._maker = say, machine.accelerator.name
        self._machine, self._granted = machine, granted_cards()
        self._lost: set[str] = set()  # These cards have stopped answering during this run.
        self._uuids = {name: (card.uuid if (card := machine.find(name)) else None) for name in cards}
        self._inherited = os.environ.get(HELD_VARIABLE, "").split()
        self._held: dict[str, tuple[str, int]] = {}  # This gives the name and descriptor of each job's lease file.
        self._services: set[str] = set()
        self._place: tuple[str, int] | None = None
        self._wanted: frozenset[str] = frozenset()
        self._claims: list[_Claim] = []
        self._look_again_at = self._notice_at = 0.0
        try:
            self._folder = LeaseFolder()
        except OSError as error:  # Without leases, two runs could take one card and spoil each other's results.
            raise TipcError(_cannot_lease(error)) from None

    def close(self) -> None:
        """Gives up this run's leases and its place in the queue. A job that is still running keeps its lease."""
        self.wait_for(())
        for _, descriptor in self._held.values():
            os.close(descriptor)
        self._folder.close()

    def descriptors(self, job_id: str) -> list[int]:
        """Returns a list with the file descriptor that keeps the job's cards reserved, or an empty list.

        The job's supervisor process holds it open, so the cards stay reserved even if tipc is killed.
        """
        return [self._held[job_id][1]] if job_id in self._held else []

    def variables(self, job_id: str) -> dict[str, str]:
        return {HELD_VARIABLE: " ".join([*self._inherited, self._held[job_id][0]])} if job_id in self._held else {}

    def is_shared_with_others(self, node: Node) -> bool:
        with self.look():
            return any(claim.is_lease and set(claim.cards).intersection(node.cards or ()) for claim in self._claims)

    @contextmanager
    def look(self) -> Iterator[Loads]:
        everything = dict.fromkeys(self._uuids, WHOLE)
        if self.is_waiting and time.monotonic() < self._look_again_at:
            yield everything
        else:
            with self._folder.exclusively() as is_ours:
                self._look_again_at = time.monotonic() + _SECONDS_BETWEEN_LOOKS
                self._claims = self._read_claims() if is_ours else []
                loads = add_loads(
                    dict.fromkeys(self._lost, WHOLE),
                    ((card, claim.load) for claim in self._claims for card in claim.cards),
                )
                yield loads if is_ours else everything

    def take(self, node: Node, load: float) -> None:
        node.has_shared |= any(set(claim.cards).intersection(node.cards or ()) for claim in self._claims)
        facts = {
            "bytes": None if load == WHOLE else int(load),
            "job": node.job.id[:300],
            "service": node.job.is_service,
        }
        self._held[node.job.id] = self._post("lease", node.cards or (), facts)
        self._services.update([node.job.id] * node.job.is_service)

    def give_back(self, node: Node) -> None:
        if node.job.id in self._held:
            self._folder.withdraw(*self._held.pop(node.job.id))
            self._services.discard(node.job.id)
            self._look_again_at = 0
        for card in node.cards or ():
            if fault := self._machine.fault(card):
                self._lost.add(card)
                self._say(f"card {card} is left out from now on, where another will do: {fault}")

    def wait_for(self, cards: Collection[str]) -> None:
        if not cards and not self.is_waiting:
            return
        wanted = frozenset(cards)
        self.is_waiting = bool(wanted)
        in_the_way = [claim for claim in self._claims if wanted.intersection(claim.cards)]
        if wanted and not in_the_way and self._services.issuperset(self._held):
            # No other card will come free, so the job gets the lost one, and does not wait for ever.
            self._lost -= wanted
        self.may_be_waited_for = any(claim.may_wait for claim in in_the_way)
        if self._place and wanted != self._wanted:
            self._folder.withdraw(*self._place)
            self._place = None
        self._wanted = wanted
        if wanted and self._place:
            os.utime(self._place[1])
        elif wanted:
            self._place = self._post("wait", wanted, {"inside": self._inherited})
        if in_the_way and time.monotonic() >= self._notice_at:
            self._notice_at = time.monotonic() + _SECONDS_BETWEEN_NOTICES
            self._say(f"waiting for cards: {listing(dict.fromkeys(map(_describe, in_the_way)), 4)}")

    def _read_claims(self) -> list[_Claim]:
        own = {name for name, _ in (*self._held.values(), *filter(None, [self._place]))}
        # A run with a service, or inside another job, skips the queue. It frees its cards only by making progress.
        may_go_first = bool(self._inherited or self._services)
        postings = [each for each in self._folder.postings(own.union(self._inherited)) if isinstance(each.facts, dict)]
        outer = [name for each in postings if isinstance(names := each.facts.get("inside"), list) for name in names]
        claims = []
        for posting in postings:
            may_wait = posting.facts.get("service") is True or posting.name in outer
            claim = _Claim(posting, self._cards_in(posting.facts), _load(posting.facts), may_wait)
            is_ahead = abs(posting.age) < _SILENT_SECONDS and (not self._place or posting.name < self._place[0])
            if claim.cards and (claim.is_lease or (is_ahead and not may_go_first)):
                claims.append(claim)
        return claims

    def _cards_in(self, facts: dict[str, Any]) -> list[str]:
        cards, granted = facts.get("cards"), facts.get("granted")
        if not isinstance(cards, dict) or facts.get("accelerator") != self._maker:
            return []
        granted = frozenset(map(str, granted if isinstance(granted, list) else ()))
        theirs = [Identity(name, uuid if isinstance(uuid, str) else None, granted) for name, uuid in cards.items()]
        return [
            name for name, uuid in self._uuids.items() if any(map(Identity(name, uuid, self._granted).may_be, theirs))
        ]

    def _post(self, kind: str, cards: Collection[str], facts: dict[str, Any]) -> tuple[str, int]:
        common = {"accelerator": self._maker, "cards": {card: self._uuids[card] for card in cards}, "pid": os.getpid()}
        try:
            return self._folder.post(kind, common | facts | {"granted": sorted(self._granted)})
        except OSError as error:
            raise RunError(_cannot_lease(error)) from None


def _cannot_lease(error: OSError) -> str:
    advice = f"mend that folder, or set {VARIABLE} to one that all runs on this machine can write to"
    return f"cannot lease cards in {folder_path()}: {error.strerror}; {advice}"


def _load(facts: dict[str, Any]) -> float:
    size = facts.get("bytes")
    return size if type(size) is int and 0 < size < 1 << 60 else WHOLE


def _describe(claim: _Claim) -> str:
    user, facts = f"user {claim.posting.owner}", claim.posting.facts
    with suppress(KeyError):
        user = pwd.getpwuid(claim.posting.owner).pw_name
    who = f"{user} (process {one_line(str(facts.get('pid')))[:10]})"
    if not claim.is_lease:
        return f"{who} has waited longer"
    return f"{who} has {','.join(claim.cards)} for {one_line(str(facts.get('job')))[:100]}"
