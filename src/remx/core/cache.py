"""The one cache class: every cache in the project is bounded through it."""

import os
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

V = TypeVar("V")

# Not a WeakSet, whose callback is Python and would swallow a Ctrl-C that it met.
_caches: "set[weakref.ref[LRU[Any]]]" = set()
_lock = threading.RLock()
_MOST_ON_TRIAL = 512
_HASHES = (1 << 17) - 1  # a prime, since the low bits of similar tuples often agree


class LRU(Generic[V]):
    """Drops the least recently used entries once their weights exceed `capacity`.

    An entry weighs 1 unless `put` is told otherwise; caches of large entries weigh them in bytes.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.weight = 0
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()
        _caches.add(weakref.ref(self, _caches.discard))

    def get(self, key: Hashable) -> V | None:
        # No lock on the hot path: losing a race with an eviction is only a miss.
        try:
            value = self._entries[key][0]
            if self.weight * 4 > self.capacity:  # until then, order is not worth a second look-up
                self._entries.move_to_end(key)
            return value
        except KeyError:
            return self._missed(key)

    def _missed(self, key: Hashable) -> V | None:
        return None

    def put(self, key: Hashable, value: V, weight: int = 1) -> V:
        with _lock:
            _, replaced = self._entries.pop(key, (None, 0))
            self._entries[key] = (value, weight)
            self.weight += weight - replaced
            if self.weight > self.capacity:
                self.shrink_to(self.capacity)
        return value

    def pop(self, key: Hashable) -> V | None:
        with _lock:
            entry = self._entries.pop(key, None)
            if entry is None:
                return None
            self.weight -= entry[1]
            return entry[0]

    def shrink_to(self, weight: int) -> None:
        with _lock:
            while self._entries and self.weight > weight:
                self.weight -= self._entries.popitem(last=False)[1][1]

    def clear(self) -> None:
        with _lock:
            self.weight = 0
            self._entries.clear()

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def __reduce__(self) -> tuple[Any, ...]:
        # Entries hold native handles, so a copy of their owner starts empty.
        return LRU, (self.capacity,)


class SelectiveLRU(LRU[V]):
    """Keeps a cheap entry only briefly until it is wanted again, so that a stream of keys that
    never recur takes no more and more memory. An entry is cheap up to the weight `cheap`.
    """

    def __init__(self, capacity: int, cheap: int = 1) -> None:
        super().__init__(capacity)
        self._cheap = cheap
        self._on_trial: LRU[tuple[V, int]] = LRU(_MOST_ON_TRIAL)
        # By hash. A key that is mistaken for another is only kept sooner.
        self._was_put = bytearray(_HASHES)

    def _missed(self, key: Hashable) -> V | None:
        entry = self._on_trial.pop(key)
        return None if entry is None else super().put(key, *entry)

    def put(self, key: Hashable, value: V, weight: int = 1) -> V:
        slot = hash(key) % _HASHES
        if weight > self._cheap or self._was_put[slot]:
            self._on_trial.pop(key)
            return super().put(key, value, weight)
        self._was_put[slot] = True
        self._on_trial.put(key, (value, weight))
        return value


if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property:
        """Until Python 3.12 the standard one takes a lock, which a child could inherit held."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute, self.__doc__ = compute, compute.__doc__

        def __set_name__(self, owner: type, name: str) -> None:
            self._name = name

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self._name, self._compute(instance))


def clear_caches() -> None:
    with _lock:
        for reference in _caches.copy():
            if (cache := reference()) is not None:
                cache.clear()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
