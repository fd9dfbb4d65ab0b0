from dataclasses import replace

import numpy as np
import pytest

from cotune_sw.kernel import Unsupported
from cotune_sw.kernels import (
    Block,
    Naive,
    Passes,
    Pooled,
    Tiled,
    Unrolled,
    Winograd,
    generate,
    rescaling_of,
    schedules,
)
from tests.operators import addition, convolution, dense, depthwise, pool, softmax, table_lookup

CONV = convolution((8, 8, 6), 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Block(rows=0), "rows is 0; it must be a whole number"),
        (lambda: Block(unroll=1.5), "unroll is 1.5"),
        (lambda: Block(taps="all"), "taps is 'all'; it must be one of"),
        (lambda: Tiled(Block(2, 2), 3, 4), "not made of whole 2×2 blocks"),
        (lambda: Winograd(3, 1, 1, 1, 1), "size is 3"),
        (lambda: Unrolled(-1), "unroll is -1"),
    ],
)
def test_a_schedule_checks_its_fields(make, message):
    with pytest.raises(Unsupported, match=message):
        make()


@pytest.mark.parametrize(
    ("operator", "schedule", "message"),
    [
        (CONV, Tiled(Block(filters=5), 1, 1), "5 filters; this layer has only 4"),
        (CONV, Tiled(Block(rows=9), 9, 1), "9 rows; this layer has only 8"),
        (CONV, Tiled(Block(unroll=4), 1, 1), "must divide the 18 terms"),
        (CONV, Tiled(Block(8, 8, 4, 18), 8, 8), "4608 products are unrolled"),
        (CONV, Tiled(Block(filters=3, unroll=2, paired=True), 1, 1), "pairing needs"),
        (CONV, Tiled(Block(), 1, 8, "in_place"), "10 pixels wide"),
        (CONV, Pooled(2), "no schedule for a conv layer"),
        (CONV, Winograd(4, 3, 1, 1, 1), "12 rows in a tile; the limit is 8"),
        (depthwise((8, 8, 4)), Winograd(2, 1, 1, 1, 1), "Winograd needs"),
        (convolution((8, 8, 2), 2, dtype="float32"), Winograd(4, 1, 1, 1, 1), "squares of 2×2"),
        (CONV, Tiled(Block(), 1, 1, "copy", passes=Passes(2, 4)), "they must divide 6"),
        (CONV, Tiled(Block(), 1, 1, passes=Passes(2, 3)), "staging by copy or im2col"),
        (convolution((4, 4, 228), 1), Winograd(4, 1, 1, 1, 1), "228 channels; the limit is 227"),
        (pool("maxpool", (5, 5, 4), padding="same"), Pooled(4, "window"), "padded window"),
        (pool("maxpool", (4, 4, 4)), Pooled(5), "5 channels; the limit is 4"),
        (addition((2, 2, 2)), Unrolled(100), "the limit is 64"),
    ],
)
def test_a_schedule_that_does_not_suit_the_layer_is_refused(operator, schedule, message):
    with pytest.raises(Unsupported, match=message):
        generate(operator, schedule)


def test_cheap_rescaling_is_refused_where_a_sum_could_overflow_it():
    operator = replace(CONV, bias=np.int32([0, 0, -(2**29), 0]))
    assert (rescaling_of(CONV), rescaling_of(operator)) == ("folded", "general")
    with pytest.raises(Unsupported, match="short rescaling is not exact"):
        generate(operator, Tiled(Block(), 1, 1, rescaling="short"))


@pytest.mark.parametrize(
    "operator",
    [
        CONV,
        convolution((100, 1, 1), 1, (3, 1)),
        convolution((2, 40, 3000), 1, (2, 9), dilation=(1, 3)),
        convolution((12, 12, 1), 1, 11, dtype="float32"),
        depthwise((3, 3, 5), multiplier=2),
        dense(1, 1),
        dense(2048, 3),
        convolution((5, 3, 96), 20, dtype="float32"),
        pool("avgpool", (20, 20, 3), 20),
        softmax((1, 1, 3)),
    ],
)
def test_the_space_holds_only_legal_and_distinct_schedules(operator):
    space = schedules(operator)
    assert len(set(space)) == len(space) > 0
    for schedule in space[:: len(space) // 8 + 1]:
        assert "STEP(" in generate(operator, schedule).source


def test_a_name_from_the_model_stays_out_of_the_c():
    operator = replace(table_lookup((1, 1, 4)), type="*/ oops")
    assert "oops" not in generate(operator, Naive()).source
