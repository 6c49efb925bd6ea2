"""Set-up for native libraries, which must come before they are first used."""

import ctypes
import importlib.util
import os
import sys
from pathlib import Path


def use_huge_pages() -> None:
    """Without them, faulting in fresh memory takes much of an update on large frames. Torch reads this only once."""
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def load_triton() -> None:
    """Load the Triton of torch's CUDA builds, which its first optimizer would import, before anything renders.

    Mesa makes its own LLVM's symbols global. A Triton that is loaded later binds to them and crashes the process.
    """
    if sys.platform != "linux" or importlib.util.find_spec("triton") is None:
        return
    flags = sys.getdlopenflags()
    # Deep binding is kept for when it is too late, because it also bypasses a preloaded allocator.
    if hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        importlib.import_module("triton")
    finally:
        sys.setdlopenflags(flags)
