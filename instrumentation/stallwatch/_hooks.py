"""The seam between stallwatch and other libraries: patches that are guarded and can be undone.

A hook gets as many of a call's arguments as it has parameters, from the first on, however the
caller passed them. A keyword-only parameter gets the argument of its name, and a hook with `*args`
gets them all. Hooks cannot change a result or an exception.
"""

import functools
import inspect
from collections.abc import Callable, Hashable
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

import wrapt

from stallwatch import _watch
from stallwatch._guard import Part
from stallwatch._ledger.breakers import Breaker, breakers
from stallwatch._ledger.pools import Pool, PoolState, pools
from stallwatch._origins import Origin
from stallwatch._wrappers import AFTER, AROUND, BEFORE, GUARD, make
from stallwatch.catalog import BreakerState, Kind

P = ParamSpec("P")
S = TypeVar("S")
Function = Callable[..., Any]


def ignore(_state: object, _outcome: object) -> None:
    pass


class Hooks(Part):
    """One adapter's patches. Once it is down, they all pass calls straight through."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._patches: dict[tuple[Any, str], tuple[Any, Any]] = {}

    def pool(
        self,
        obj: Any,
        kind: Kind,
        read: Callable[[Any], PoolState],
        *,
        name: str | None = None,
        fallback: str = "",
        detail: str = "",
        anchor: object = None,
        origin: Origin | None = None,
    ) -> Pool:
        """Track `obj` as a pool, for as long as it lives. `pools.by_id` finds it again.

        `read(obj)` runs on another thread, and must take no lock and do no I/O. Without a `name`,
        the pool is named after the application's variable, or else `fallback`; `detail`, such as
        a host, is added after a slash. If `obj` takes no weak reference, pass as `anchor` a part
        of it that does: `read` then gets that. Pass an `origin` if `obj` is not being made now.
        """
        pool = pools.by_id.get(id(obj))
        if pool is None:
            anchor = obj if anchor is None else anchor
            pool = pools.add(
                Pool(kind, self, read), obj, anchor, name, fallback or self.name, detail, origin
            )
        return pool

    def child(self, parent: Pool, key: Hashable, anchor: Any, read: Function, detail: str) -> Pool:
        """Track a limit inside `parent`, such as one host's, as `parent.children[key]`."""
        origin = Origin(parent.account.name, parent.site, kept=not parent.is_guest)
        # It has no object of its own. This one lives as long as it does, so its id is unique.
        read = functools.partial(read)
        child = self.pool(
            read, parent.account.kind, read, detail=detail, anchor=anchor, origin=origin
        )
        child.parent = (parent, key)
        parent.children[key] = child
        return child

    def breaker(
        self,
        obj: Any,
        read: Callable[[Any], BreakerState] | None = None,
        *,
        name: str | None = None,
    ) -> Breaker:
        """Track `obj` as a circuit breaker. `breakers.by_id` finds it again."""
        breaker = breakers.by_id.get(id(obj))
        return breaker or breakers.add(Breaker(self, read), obj, obj, name, self.name, "")

    def watchable(self, cls: type, watch: Callable[[Any, str], object]) -> None:
        """`stallwatch.watch(obj, name)` on a `cls` calls `watch(obj, name)` before it renames."""
        _watch.watchable[cls] = self.guard(watch)

    def on_import(self, module: str, install: Callable[["Hooks", ModuleType], None]) -> None:
        """Run `install` once the application has imported `module`. We never import it."""
        wrapt.register_post_import_hook(functools.partial(self.guard(install), self), module)

    def hot_guard(self, function: Callable[P, S]) -> Callable[P, S | None]:
        """A `guard` that is slower to make and quicker to call."""
        return make(GUARD, self, function)

    def before(self, owner: Any, name: str, hook: Function) -> None:
        """Call `hook` first. For a coroutine, that is before it starts."""
        self.wrap(owner, name, lambda original: make(BEFORE, self, original, hook))

    def after(self, owner: Any, name: str, hook: Function) -> None:
        """Call `hook` when a plain function has returned, such as `__init__`."""
        self.wrap(owner, name, lambda original: make(AFTER, self, original, hook))

    def around(
        self,
        owner: Any,
        name: str,
        begin: Callable[..., S | None],
        returned: Callable[[S, Any], object] = ignore,
        raised: Callable[[S, BaseException], object] = ignore,
    ) -> None:
        """Call the hook `begin` for a `state`, then `returned(state, result)` or
        `raised(state, error)`. If `state` is None, neither is called. Coroutines are awaited."""

        def wrap(original: Function) -> Function:
            # A plain decorator can hide that a function is a coroutine.
            awaits = any(map(inspect.iscoroutinefunction, (original, inspect.unwrap(original))))
            return make(AROUND, self, original, begin, awaits, returned=returned, raised=raised)

        self.wrap(owner, name, wrap)

    def wrap(self, owner: Any, name: str, wrap: Callable[[Function], Function]) -> None:
        """Replace a function with `wrap(original)`, which must do its own guarding."""
        found = inspect.getattr_static(owner, name)
        bind: Any = type(found) if isinstance(found, classmethod | staticmethod) else None
        original = found.__func__ if bind else found
        if isinstance(found, property):
            bind, original = found.getter, found.fget
        wrapper = functools.wraps(original)(wrap(original))
        patch = bind(wrapper) if bind else wrapper
        first, _ = self._patches.get((owner, name), (vars(owner).get(name), None))
        self._patches[owner, name] = (first, patch)
        setattr(owner, name, patch)

    def has_patched(self, owner: Any, name: str) -> bool:
        return (owner, name) in self._patches

    def undo(self) -> None:
        self.up = False
        for (owner, name), (first, patch) in self._patches.items():
            # If someone has patched on top of us, we stay in place and pass calls through.
            if vars(owner).get(name) is not patch:
                continue
            if first is None:
                delattr(owner, name)
            else:
                setattr(owner, name, first)
        self._patches.clear()


def argument(args: tuple[Any, ...], kwargs: dict[str, Any], index: int, name: str) -> Any:
    """An argument that may have been passed by position or by name, or not at all."""
    return args[index] if len(args) > index else kwargs.get(name)
