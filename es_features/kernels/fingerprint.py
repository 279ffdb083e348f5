"""A digest of everything that goes into a kernel's compiled code.

Numba checks only the kernel's own file. But it also compiles in the functions that the kernel
calls and the constants that it reads, and those may come from other files.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import xxhash

_CONSTANTS = (int, float, str, bytes, tuple, np.generic)


def fingerprint(function: Callable[..., Any]) -> str:
    # `compiled.py` holds the compiler's options.
    parts = {_source("es_features.kernels.compiled")}
    packages = {"es_features", function.__module__.partition(".")[0]}
    waiting: list[tuple[str, Any]] = [("", function)]
    seen = set()
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, np.ndarray):
            content = xxhash.xxh3_128_hexdigest(value.tobytes())
            parts.add(f"{name}={value.dtype}{value.shape}{content}")
        elif isinstance(value, _CONSTANTS):
            parts.add(f"{name}={value!r}")
        elif callable(value) and id(value := inspect.unwrap(value)) not in seen:
            seen.add(id(value))
            module = getattr(value, "__module__", None) or ""
            if module.partition(".")[0] in packages:
                parts.add(_source(module))
                waiting += _read_by(value) if isinstance(value, FunctionType) else []
    return xxhash.xxh3_128_hexdigest(repr(sorted(parts)).encode())


def _read_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The globals and modules' attributes that a function names, and its arguments' classes."""
    names = set(_names(function.__code__))
    scopes = [function.__globals__]
    scopes += [vars(m) for name in names if isinstance(m := scopes[0].get(name), ModuleType)]
    found = [(name, scope[name]) for scope in scopes for name in names if name in scope]
    found += [*function.__annotations__.items(), ("defaults", function.__defaults__)]
    return ((f"{function.__qualname__}.{name}", value) for name, value in found)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@cache
def _source(module: str) -> str:
    return xxhash.xxh3_128_hexdigest(Path(inspect.getfile(sys.modules[module])).read_bytes())
