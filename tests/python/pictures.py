"""Reads the figures that samples save."""

import numpy as np
from PIL import Image


def drawn_share(path):
    """The share of a figure's pixels that are darker than its paper and its grid, away from the labels at its edges."""
    pixels = np.asarray(Image.open(path).convert("RGB"))
    return np.mean(pixels[50:-60, 70:-30].min(2) < 200)
