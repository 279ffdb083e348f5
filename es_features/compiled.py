"""Compiled kernels, and the threads that run them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")


def kernel(function: F) -> F:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    # Reordered sums let loops vectorize. Results still repeat exactly on one machine.
    options = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    return cast(F, numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, **options)(function))


def formula(function: F) -> F:
    """Keep a function plain Python, yet callable from kernels, so that it is written once."""
    return cast(F, register_jitable(error_model="numpy")(function))


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # read, keep close, data
        shape = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        call = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
        builder.call(call, [address, *flags])

    return numba.void(array, numba.intp), emit


#: Start loading `array[index]`. Our kernels wait on memory far more than they compute.
prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)


def thread_count() -> int:
    """All usable cores, unless NUMBA_NUM_THREADS says fewer."""
    return int(numba.config.NUMBA_NUM_THREADS)


def in_threads(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` on all cores, in order, with only a few results waiting at any time."""
    if len(items) == 1:
        yield function(items[0])
        return
    threads = thread_count()
    waiting: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 4 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def run_all(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    return list(in_threads(function, list(items)))
