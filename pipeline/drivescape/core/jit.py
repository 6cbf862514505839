"""The decorators that compile kernels with Numba."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, update_wrapper
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic, is_jitted, register_jitable, typeof_impl

from drivescape.core.kernel_cache import (
    enable_caching,
    get_cache_directory,
    lock_and_verify,
    log_compilation,
)
from drivescape.core.signals import call_with_signals_deferred, run_deferred_handlers


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for calls from Python. It releases the GIL, and its code is cached."""
    dispatcher = _make_dispatcher(function, nogil=True)
    return cast(Function, _Kernel(dispatcher)) if is_jitted(dispatcher) else function


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a `function` that only kernels call and that allocates nothing.

    It is inlined and does not use Numba's runtime, so passing arrays costs no reference counts.
    """
    return _make_dispatcher(function, forceinline=True, _nrt=False, no_cpython_wrapper=True)


def register_kernel_helper(function: Callable[..., Any]) -> None:
    """Let kernels call a plain Python `function` as if it were an `inline_kernel`."""
    register_jitable(_nrt=False, forceinline=True)(function)


def _make_dispatcher[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


class _Kernel:
    """A cached Numba dispatcher that is safe to interrupt.

    To return an array, Numba calls a Python function and does not check its result. A signal that
    arrived during the kernel is handled in that function, and its exception becomes a null pointer
    dereference. So handlers are deferred until the call has returned.
    """

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher
        self.cache_directory = get_cache_directory(dispatcher.py_func)
        self.is_cached = enable_caching(dispatcher)
        update_wrapper(self, dispatcher.py_func)

    def __call__(self, *arguments: Any) -> Any:
        _current_call.kernel = self
        try:
            return call_with_signals_deferred(self._call_dispatcher, arguments)
        finally:
            _current_call.kernel = None

    def _call_dispatcher(self, arguments: tuple[Any, ...]) -> Any:
        signature_count = len(self.dispatcher.overloads)
        try:
            return self.dispatcher(*arguments)
        except OSError:
            if len(self.dispatcher.overloads) == signature_count:
                raise
            # The kernel compiled, but the cache could not store it, as on a full disk.
            return self.dispatcher(*arguments)

    @cached_property
    def nested_dispatcher(self) -> Any:
        """The uncached dispatcher that other kernels call. Their own cache holds its code."""
        return _make_dispatcher(self.dispatcher.py_func, no_cpython_wrapper=True)


@typeof_impl.register(_Kernel)
def _get_kernel_type(value: _Kernel, _context: Any) -> Any:
    """Let one kernel call another."""
    return numba.typeof(value.nested_dispatcher)


class _CallState(threading.local):
    """The kernel that this thread is calling, and the cache lock that the call holds."""

    def __init__(self) -> None:
        self.kernel: _Kernel | None = None
        self.compiler_lock_depth = 0
        self.cache_lock = ExitStack()


_current_call = _CallState()


class _CompilerLockListener(event.Listener):
    """Locks a kernel's cache for as long as Numba loads or compiles the kernel."""

    def on_start(self, _event: event.Event) -> None:
        call = _current_call
        if call.compiler_lock_depth == 0 and call.kernel and call.kernel.is_cached:
            call.cache_lock.enter_context(lock_and_verify(call.kernel.cache_directory))
        call.compiler_lock_depth += 1

    def on_end(self, _event: event.Event) -> None:
        _current_call.compiler_lock_depth -= 1
        if _current_call.compiler_lock_depth == 0:
            _current_call.cache_lock.close()


class _CompilerPassListener(event.Listener):
    """Handles deferred signals between compiler passes, since a compilation takes seconds."""

    def on_start(self, _event: event.Event) -> None:
        if _current_call.kernel:
            log_compilation(is_cached=_current_call.kernel.is_cached)
        run_deferred_handlers()

    def on_end(self, _event: event.Event) -> None:
        pass


event.register("numba:compiler_lock", _CompilerLockListener())
event.register("numba:run_pass", _CompilerPassListener())


def _define_prefetch(_typing_context: Any, array: Any, index: Any) -> Any:
    """In a kernel, start to load `array[index]` into the CPU cache."""

    def generate_code(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # read, highest locality, data cache
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0"),
            [address, *flags],
        )

    return numba.void(array, index), generate_code


prefetch_element = cast(Callable[[Any, int], None], intrinsic(_define_prefetch))
