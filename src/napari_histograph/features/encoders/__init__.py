"""The networks, and the texture features, that describe a patch."""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path

# torch's optimisers and torchvision import Triton, which comes with torch on Linux and has its own
# LLVM. If Mesa has loaded another LLVM to draw a window, Triton would call into that one, and end
# the process with a segmentation fault. So its library is loaded first, bound to its own symbols.
_LIBRARIES = Path("/proc/self/maps")
if (
    "triton" not in sys.modules
    and _LIBRARIES.exists()
    and b"/libLLVM" in _LIBRARIES.read_bytes()
    and (_triton := find_spec("triton"))
):
    for _library in Path(_triton.origin or "").parent.glob("_C/libtriton*.so"):
        ctypes.CDLL(str(_library), os.RTLD_DEEPBIND)
