"""The torch modules that classify a patch graph."""

import logging
import sys
from pathlib import Path

# torch's optimisers and torchvision import Triton, which comes with torch on Linux and has its own
# LLVM. If Mesa has loaded another LLVM to draw a window, that import ends the process with a
# segmentation fault. Nothing here needs Triton, so in such a process it is marked as absent.
_LIBRARIES = Path("/proc/self/maps")
if _LIBRARIES.exists() and b"/libLLVM" in _LIBRARIES.read_bytes():
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
# It would complain of that, or of any torch that has no Triton.
logging.getLogger("torch.utils.flop_counter").setLevel(logging.ERROR)
