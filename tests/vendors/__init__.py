"""Writers that store a picture as a small slide in each scanner vendor's format.

Each is called as `write_xxx(folder, name, pixels, mpp)` and returns the path that a user would
open. `pixels` is (height, width, 3) uint8 with sides that are multiples of 512, and `mpp` is the
pixel size in µm. Label and macro pictures are filled with `LABEL_COLOUR`, and the tags that would
identify a patient hold `SECRET`, so that a test can tell when either leaks.
"""

from .aperio import write_svs
from .dicom import write_dicom
from .hamamatsu import write_ndpi
from .kfbio import write_kfb
from .leica import write_scn
from .mirax import write_mrxs
from .perkinelmer import write_qptiff
from .philips import write_philips
from .pictures import LABEL_COLOUR, ORIGIN, SECRET
from .ventana import write_bif

__all__ = [
    "LABEL_COLOUR",
    "ORIGIN",
    "SECRET",
    "write_bif",
    "write_dicom",
    "write_kfb",
    "write_mrxs",
    "write_ndpi",
    "write_philips",
    "write_qptiff",
    "write_scn",
    "write_svs",
]
