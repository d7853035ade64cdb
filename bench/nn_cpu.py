"""Training small networks on a CPU, against PyTorch eager."""

import nn_common

ROWS = nn_common.rows("cpu")
