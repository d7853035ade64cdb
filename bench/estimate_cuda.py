"""Batches of retrievals and of curve fits on a GPU."""

import cupy
import estimate_common as common
from measure import Row

ROWS = {
    "retrievals": Row(1, lambda odd: common.retrievals(100_000, cupy.asarray, odd)),
    "fits": Row(1, lambda odd: common.fits(100_000, cupy.asarray, odd)),
}
