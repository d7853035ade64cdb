"""Batches of retrievals and of curve fits on a CPU."""

import estimate_common as common
import numpy as np
from measure import Row

ROWS = {
    "retrievals": Row(1, lambda odd: common.retrievals(10_000, np.asarray, odd)),
    "fits": Row(1, lambda odd: common.fits(10_000, np.asarray, odd)),
}
