from itertools import permutations, product

import numpy as np
import pytest
from scipy import ndimage

from ctcrf.boxes import bounding_box, copy_filled, union, within


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_boxes_and_copies_are_right_in_every_storage_order(order):
    rng = np.random.default_rng(0)
    for steps in product((1, -1), repeat=3):
        stored = (rng.integers(1, 255, (7, 8, 9)) * (rng.random((7, 8, 9)) < 0.01)).astype(np.uint8)
        labels = stored.transpose(order)[tuple(slice(None, None, step) for step in steps)]
        assert bounding_box(labels) == next(iter(ndimage.find_objects((labels > 0).astype(int))), None)
        copy = copy_filled(labels)
        assert np.array_equal(copy, labels)
        assert not np.shares_memory(copy, labels)


def test_a_box_is_found_again_within_a_union():
    array, boxes = np.arange(216).reshape(6, 6, 6), [np.s_[1:3, 2:4, 4:6], np.s_[2:5, 1:3, 3:4]]
    outer = union(boxes)
    assert outer == np.s_[1:5, 1:4, 3:6]
    for box in boxes:
        assert np.array_equal(array[outer][within(box, outer)], array[box])
