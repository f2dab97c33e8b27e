"""Redirect imports from the checkout ($KEEPLOOP_CHECKOUT) to a worktree ($KEEPLOOP_COPY).

This file runs as `sitecustomize` in the user's Python, of any version. It makes an editable install in an environment
outside the checkout import the worktree's code.
"""

import os
import sys


def _redirect_path(path: str) -> str:
    """Return the worktree's counterpart of `path`, or `path` if it is outside the checkout or in site-packages."""
    checkout_root = os.environ["KEEPLOOP_CHECKOUT"]
    real_path = os.path.realpath(path)
    is_in_checkout = (real_path + os.sep).startswith(checkout_root + os.sep)
    suffix = real_path[len(checkout_root) :]
    if is_in_checkout and "site-packages" not in suffix:
        return os.environ["KEEPLOOP_COPY"] + suffix
    return path


class _RedirectingFinder:
    """A meta path finder, for editable installs that add their own finder and scripts that extend `sys.path`."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> object:
        """Return the spec that the other finders give for the top-level module `name`, with its origin redirected."""
        if path is not None:  # a submodule is found through its package, which is already redirected
            return None
        finders = [finder for finder in sys.meta_path if finder is not cls and hasattr(finder, "find_spec")]  # type: ignore[comparison-overlap]
        spec = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
        if spec and spec.has_location and spec.origin and _redirect_path(spec.origin) != spec.origin:
            from importlib.util import spec_from_file_location

            return spec_from_file_location(name, _redirect_path(spec.origin))
        return spec


if __name__ == "sitecustomize":
    sys.path[:] = [_redirect_path(entry) for entry in sys.path if entry != os.path.dirname(__file__)]
    sys.meta_path.insert(0, _RedirectingFinder)  # type: ignore[arg-type]
    _this_module = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # the `sitecustomize` that this file shadows
    except ImportError:
        sys.modules[__name__] = _this_module
