"""Training small networks on a GPU, against PyTorch eager."""

import nn_common

ROWS = nn_common.rows("cuda")
