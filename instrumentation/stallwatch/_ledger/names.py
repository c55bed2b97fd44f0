"""Gives each pool and breaker a name, and keeps the set of names bounded.

Two long-lived objects never share a name: the second is `name#2`. Short-lived ones from one place
do share, or each request's client would add series.
"""

import threading
import weakref
from collections.abc import Callable
from time import monotonic
from typing import Any, Generic, TypeVar

from stallwatch._guard import Part
from stallwatch._ledger import activity
from stallwatch._ledger.meters import OTHER, label
from stallwatch._origins import Origin, origin_of

MAX_NAMES = 100
MAX_PER_FAMILY = 20
LONG_LIVED = 60.0
FORGET_AFTER = 600.0


class Account:
    """The counts under one name. They outlive the objects, so that counters never restart."""

    def __init__(self, kind: str, name: str, family: str) -> None:
        self.kind, self.name, self.family = kind, name, family
        self.members: dict[Any, None] = {}
        self.resident: object = None
        self.created = 0
        self.vacated = 0.0
        self.site = ""

    def is_unused(self) -> bool:
        raise NotImplementedError


A = TypeVar("A", bound=Account)


class Tracked(Generic[A]):
    """One of the application's objects, which we refer to only weakly."""

    account: A
    ref: Callable[[], Any]

    def __init__(self, directory: "Directory[A, Any]", kind: str, part: Part) -> None:
        self.directory, self.kind, self.part = directory, kind, part
        self.key = 0
        self.born = monotonic()
        self.family = self.detail = self.site = ""
        self.short_lived = False
        self.is_guest = False
        """True while it shares another's name. It gets its own if it proves long-lived."""

    def rename(self, name: str, detail: str | None = None) -> None:
        self.family = label(name)
        self.detail = self.detail if detail is None else detail
        self.directory.place(self)

    def close(self) -> None:
        """The application has closed it, so its successor may have its name."""
        if self.account.resident is self:
            self.account.resident = None

    def forget(self) -> None:
        """Stop tracking it. This also runs as a finalizer, so it takes no lock."""
        if self.directory.by_id.get(self.key) is self:
            del self.directory.by_id[self.key]
        self.leave()

    def collected(self, _reference: object) -> None:
        try:
            self.forget()
        except Exception as error:
            self.part.fault(error)

    def leave(self) -> None:
        self.close()
        self.account.members.pop(self, None)
        self.account.vacated = monotonic()

    def settle(self) -> None:
        """Called when a guest is about to be used, and idle."""
        if monotonic() - self.born > LONG_LIVED:
            self.born, self.short_lived = monotonic(), False
            self.directory.place(self)


T = TypeVar("T", bound=Tracked[Any])


class Directory(Generic[A, T]):
    def __init__(self, make_account: Callable[[str, str, str], A]) -> None:
        # By id, since some of these objects are unhashable or compare by value.
        self.by_id: dict[int, T] = {}
        self.accounts: dict[str, A] = {}
        self._make_account = make_account
        self._lock = threading.RLock()

    def add(
        self,
        tracked: T,
        obj: object,
        anchor: object,
        name: str | None,
        fallback: str,
        detail: str,
        origin: Origin | None = None,
    ) -> T:
        in_activity = origin is None and activity.current.get() is not None
        origin = origin or origin_of(obj)
        tracked.key = id(obj)
        tracked.family = label(name or (origin.name if origin else fallback))
        tracked.detail = detail
        tracked.site = origin.site if origin else ""
        tracked.short_lived = in_activity or (origin is not None and not origin.kept and not name)
        with self._lock:
            if known := self.by_id.get(tracked.key):
                return known
            tracked.ref = weakref.ref(anchor, tracked.collected)
            self.place(tracked)
            self.by_id[tracked.key] = tracked
        return tracked

    def place(self, tracked: Tracked[A]) -> None:
        with self._lock:
            if old := getattr(tracked, "account", None):
                tracked.leave()
                old.created -= 1
                if not old.members and old.is_unused():
                    self.accounts.pop(old.name, None)
            account, is_own = self._find_account(tracked)
            tracked.account = account
            tracked.is_guest = not is_own
            if is_own:
                account.resident = tracked
            account.members[tracked] = None
            account.created += 1
            account.site = account.site or tracked.site

    def reset(self, keep_objects: bool) -> None:
        """Start again from zero. A forked child keeps the objects, but not its parent's counts."""
        self._lock = threading.RLock()
        self.accounts = {}
        if not keep_objects:
            self.by_id.clear()
        for tracked in list(self.by_id.values()):
            del tracked.account
            self.place(tracked)

    def _find_account(self, tracked: Tracked[A]) -> tuple[A, bool]:
        kind, family = tracked.kind, tracked.family
        base = f"{family}/{tracked.detail}" if tracked.detail else family
        shared = None
        for number in range(1, MAX_PER_FAMILY + 1):
            name = label(base if number == 1 else f"{base}#{number}")
            account = self.accounts.get(name) or self._open(kind, name, family)
            if account is None:
                break
            if account.kind == kind:
                if account.resident is None:
                    return account, True
                shared = shared or account
                if tracked.short_lived:
                    break
        return shared or self._overflow(kind, family), False

    def _open(self, kind: str, name: str, family: str) -> A | None:
        if self._has_room(family):
            return self.accounts.setdefault(name, self._make_account(kind, name, family))
        stale = monotonic() - FORGET_AFTER
        for account in list(self.accounts.values()):
            if not account.members and account.vacated < stale:
                del self.accounts[account.name]
                return self._open(kind, name, family)
        return None

    def _has_room(self, family: str) -> bool:
        relatives = sum(account.family == family for account in list(self.accounts.values()))
        return len(self.accounts) < MAX_NAMES and relatives < MAX_PER_FAMILY

    def _overflow(self, kind: str, family: str) -> A:
        """Past a cap, objects share one name, under which they are still counted and page."""
        name = label(f"{family}/{OTHER}")
        account = self.accounts.get(name)
        if account.kind != kind if account else len(self.accounts) >= MAX_NAMES:
            name = f"{OTHER}/{kind}"
        return self.accounts.get(name) or self.accounts.setdefault(
            name, self._make_account(kind, name, family)
        )
