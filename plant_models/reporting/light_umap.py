"""umap-learn, compiling only its inner loop.

Its first use after installing compiles some fifty functions, for a minute or more. Most serve millions of points. For a
report's few hundred, all but the layout's loop are done sooner as plain Python, which is how umap-learn runs them under
`NUMBA_DISABLE_JIT`.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import isfunction
from typing import Any
from unittest.mock import patch

_PACKAGES = ("umap", "pynndescent")
_COMPILED = {
    "umap.layouts._optimize_layout_euclidean_single_epoch",
    "umap.layouts.clip",
    "umap.layouts.rdist",
    "umap.utils.tau_rand_int",
}


@contextmanager
def light_umap() -> Iterator[Any]:
    """The class `UMAP`, for use within the block. A later `import umap` gets the library as it is."""
    import numba

    njit, earlier = numba.njit, set(sys.modules)

    def selective_njit(*arguments: Any, **options: Any) -> Any:
        if arguments and isfunction(arguments[0]):
            return selective_njit(**options)(arguments[0])

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            compiled = f"{function.__module__}.{function.__name__}" in _COMPILED
            return njit(*arguments, **options)(function) if compiled else function

        return decorate

    try:
        with patch.object(numba, "njit", selective_njit):
            from umap import UMAP
        yield UMAP
    finally:
        for name in set(sys.modules) - earlier:
            if name.partition(".")[0] in _PACKAGES:
                del sys.modules[name]
