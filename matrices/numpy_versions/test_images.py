import os

import numpy as np
from images import scale, softmax, to_unit_range

DTYPE = np.dtype(os.environ["DTYPE"])


def test_numpy_is_the_version_asked_for():
    assert np.__version__.split(".")[0] == os.environ["NUMPY_MAJOR"]


def test_unit_range():
    assert to_unit_range(np.uint8([0, 255]), DTYPE).tolist() == [0, 1]


def test_cast():
    assert scale(np.ones(3, DTYPE), np.float64(0.5)).dtype == DTYPE


def test_softmax_of_large_logits():
    assert softmax(np.array([100, 100], DTYPE)).tolist() == [0.5, 0.5]
