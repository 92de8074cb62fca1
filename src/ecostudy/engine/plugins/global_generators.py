"""Seed NumPy's and Python's global random generators, which plug-ins may draw from."""

# ruff: noqa: NPY002

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

lazy import numpy as np

SeedPath = tuple[object, ...]  # numbers and strings that identify a random stream
is_calling_plugin = ContextVar("is_calling_plugin", default=False)
_is_importing_plugin = ContextVar("is_importing_plugin", default=False)


def derive_seed(path: SeedPath) -> bytes:
    """Hash `path` to 48 bytes: 16 each for NumPy's global generator, Python's, and `rng`."""
    return hashlib.blake2b(repr(path).encode(), digest_size=48).digest()


def seed_globals(path: SeedPath) -> None:
    """Seed NumPy's and Python's global generators from `path`."""
    seed = derive_seed(path)
    np.random.seed(np.frombuffer(seed[:16], "<u4"))
    random.seed(int.from_bytes(seed[16:32]))


def create_generator(path: SeedPath) -> np.random.Generator:
    """Create a generator that is independent of the global ones seeded with the same `path`."""
    return np.random.Generator(np.random.SFC64(int.from_bytes(derive_seed(path)[32:])))


def have_globals_advanced(path: SeedPath) -> bool:
    """Whether either global generator was used since `seed_globals(path)`. Advances both."""
    actual = np.random.random(), random.random()
    seed_globals(path)
    return actual != (np.random.random(), random.random())


@contextmanager
def preserve_globals(*path: object) -> Iterator[None]:
    """Restore both generators on exit. With a `path`, also seed them on entry."""
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
    if path:
        seed_globals(path)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


@contextmanager
def seed_import() -> Iterator[None]:
    """Give a plug-in module's top-level code the same draws in every process."""
    if _is_importing_plugin.get():  # a nested import continues the importer's streams
        yield
        return
    with _is_importing_plugin.set(True):
        if is_calling_plugin.get():
            # A lazy import runs in only the first call, whose draws it must not change.
            with preserve_globals("import"):
                yield
        else:
            seed_globals(("import",))
            yield
