"""How kernels are compiled and where the machine code is kept."""

import ctypes
import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
import platformdirs
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

CACHE_LINE = 64

# Numba notices an edit to a kernel's own file but not to the helpers it calls, so the folder is
# named after all of them. It lies outside the install, which may be read-only.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_ROOT = Path(numba.config.CACHE_DIR or platformdirs.user_cache_path("fedproof"))
_CACHE = _ROOT / "kernels" / hashlib.sha256(_SOURCES).hexdigest()[:16]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    callers_choice, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_CACHE)
    try:
        return numba.njit(function, nogil=True, cache=True, error_model="numpy", no_cfunc_wrapper=True)
    finally:
        numba.config.CACHE_DIR = callers_choice


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


def aligned(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    """An uninitialised array that starts on a cache line: a load across two lines costs double."""
    raw = np.empty(math.prod(shape) + CACHE_LINE, dtype)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % CACHE_LINE)
