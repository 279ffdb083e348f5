"""Compiling kernels with Numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic, register_jitable

from es_features.kernels.caches import spare_cache
from es_features.kernels.fingerprint import fingerprint

#: With NUMBA_BOUNDSCHECK=1, every index in every kernel is checked.
_CHECKED = bool(numba.config.BOUNDSCHECK)

F = TypeVar("F", bound=Callable[..., Any])


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache on disk, with two changes.

    It is stale once anything that the kernel uses has changed, in whichever file. And it loads code
    without starting the whole compiler, which would take a quarter of a small command's time.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba always tries to load before it saves, and by now all the globals are defined.
        self._cache_file._source_stamp = fingerprint(self._py_func)
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: F, *, counts_references: bool = True) -> F:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    # Reordered sums let loops vectorize. Results still repeat exactly on one machine.
    options = {"fastmath": {"reassoc", "contract", "nsz", "nnan"}, "error_model": "numpy"}
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, _nrt=counts_references, **options)(
        function
    )
    if not _CHECKED:  # Numba's cache cannot tell checked code from unchecked
        with suppress(RuntimeError):  # with nowhere to write, each process compiles
            compiled._cache = _open_cache(function)
    return cast(F, compiled)


def borrowing_kernel(function: F) -> F:
    """A kernel that makes no array, and so need not count references to those that it is given.

    Where a loop takes arrays out of a tuple, that counting would cost more than the work.
    """
    return kernel(function, counts_references=_CHECKED)


def _open_cache(function: Callable[..., Any]) -> _Cache:
    with suppress(RuntimeError):  # neither the install nor the home folder can be written
        return _Cache(function)
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(spare_cache() or "")
    try:
        return _Cache(function)
    finally:
        numba.config.CACHE_DIR = usual


def jitable(function: F) -> F:
    """Keep a function plain Python, yet callable from kernels, so that it is written once."""
    return cast(F, register_jitable(error_model="numpy", forceinline=True)(function))


def _data_pointer(_: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return (numba.types.CPointer(array.dtype)(array), emit) if array.layout == "C" else None


def _flattened(array: Any) -> Any:
    return array.reshape(array.size)


#: A pointer to the items of an array that stays in use. Indexing it skips the test for a negative
#: index and the counting of references, which in the hottest loops cost more than the work.
data_pointer: Callable[[Any], Any] = jitable(_flattened) if _CHECKED else intrinsic(_data_pointer)


def _prefetch(_: Any, pointer: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # read, keep close, data
        shape = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        call = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
        builder.call(call, [address, *flags])

    return numba.void(pointer, numba.intp), emit


def _nothing(pointer: Any, index: Any) -> None:
    pass


#: Start loading `pointer[index]`. Our kernels wait on memory far more than they compute.
prefetch: Callable[[Any, Any], None] = jitable(_nothing) if _CHECKED else intrinsic(_prefetch)


def _bit_count(_: Any, value: Any) -> Any:
    return numba.int64(numba.int64), lambda context, builder, _, args: builder.ctpop(*args)


#: `int.bit_count`, which Numba lacks.
bit_count: Callable[[Any], int] = intrinsic(_bit_count)
