"""A little image preprocessing, of the kind whose results changed with NumPy 2."""

import numpy as np


def to_unit_range(pixels, dtype):
    """From bytes to numbers between 0 and 1."""
    return pixels.astype(dtype) / 255


def scale(image, factor):
    """Keeps the image's type. Under NumPy 2, a float64 factor would otherwise widen a float32 image."""
    return image * image.dtype.type(factor)


def softmax(logits):
    shifted = np.exp(logits - logits.max())
    return shifted / shifted.sum()
