"""DiffPool and its comparisons, which pool a bag of patch features."""

import warnings

# PyTorch Geometric sets these off, and a user can do nothing about them.
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
warnings.filterwarnings("ignore", "Sparse (CSR tensor support is in beta|invariant checks)")
