"""Vector and stream kernels on the RTL. Every run is checked against the reference."""

import random
from dataclasses import replace

import numpy as np
import pydantic
import pytest

from cotune.software_tuning.tuner import StoredSchedule
from cotune_hw.config import CoreConfig
from cotune_sw.firmware import Task, build_firmware
from cotune_sw.firmware.compiler import CompileError
from cotune_sw.fixed_point import make_rescale
from cotune_sw.kernel import Kernel, Unsupported
from cotune_sw.kernels import Naive, Streamed, Vectored, generate, plan_of, schedules
from cotune_sw.kernels import schedules as all_schedules
from cotune_sw.kernels.plan import SPECIALISERS
from cotune_sw.kernels.vector.assembly import MACRO
from cotune_sw.operators import Clamp, Elementwise, NormGradient
from cotune_sw.operators.formulas.real import Real
from tests import operators as make
from tests.hw.core.programs import FLOAT, FLOAT_VECTOR, INTEGER, STREAMS, VECTOR
from tests.sw.kernels import rtl

WINDOWS = {
    "conv": lambda **it: make.convolution((9, 7, 5), 19, activation="relu", **it),
    "strided": lambda **it: make.convolution((11, 10, 8), 8, (3, 2), stride=2, **it),
    "dilated": lambda **it: make.convolution((8, 9, 4), 3, dilation=2, activation="relu6", **it),
    "wide padding": lambda **it: make.convolution((3, 4, 2), 6, 2, padding=3, **it),
    "grouped": lambda **it: make.convolution((5, 6, 6), 21, groups=3, padding="valid", **it),
    "multiplied": lambda **it: make.depthwise((5, 6, 3), multiplier=2, **it),
    "pointwise": lambda **it: make.convolution((5, 5, 12), 70, 1, **it),
    "deep": lambda **it: make.convolution((3, 3, 96), 17, activation="relu", **it),
    "dense": lambda **it: make.dense(700, 21, activation="relu6", **it),
    "one channel": lambda **it: make.convolution((12, 21, 1), 1, 5, **it),
    "depthwise": lambda **it: make.depthwise((9, 10, 6), activation="relu", **it),
    "strided depthwise": lambda **it: make.depthwise((9, 8, 21), (3, 4), stride=2, **it),
    "maxpool": lambda **it: make.pool("maxpool", (9, 8, 10), 3, stride=2, padding="same", **it),
    "sliding maxpool": lambda **it: make.pool(
        "maxpool", (6, 9, 3), stride=1, activation="relu6", **it
    ),
    "avgpool": lambda **it: make.pool("avgpool", (8, 9, 7), (2, 3), activation="relu", **it),
    "global avgpool": lambda **it: make.pool("avgpool", (5, 4, 20), (5, 4), **it),
    "add": lambda **it: make.addition((7, 9, 5), **it),
    "add and relu": lambda **it: make.addition((3, 1, 1), activation="relu", **it),
}


def extended_schedules(operator, core):
    return [it for it in all_schedules(operator, core) if it.extension]


def formula(name, *operands, parameters=(), **options):
    return Elementwise(Real(name, parameters, **options), operands)


FLOATS = {
    **{name: build(dtype="float32") for name, build in WINDOWS.items()},
    "scaled channels": formula("multiply", make.operand((30, 11)), make.operand((1, 11), True)),
    "broadcast": formula("subtract", make.operand((3, 1, 5, 1)), make.operand((3, 4, 5, 9))),
    "leaky": formula("leaky_relu", make.operand((301,)), parameters=(0.125,)),
    "clip": formula("clip", make.operand((77,)), clamp=Clamp(-0.5, 0.25)),
    "abs": formula("abs", make.operand((70,))),
    "sign": formula("sign", make.operand((70,)), clamp=Clamp(0, 6)),
    "matmul": make.matrix_product((2, 1, 7, 12), (1, 3, 12, 19)),
    "long matmul": make.matrix_product((3, 700), (700, 9), constant="left"),
    "layernorm": make.layer_norm(11, 37),
    "short layernorm": make.layer_norm(2, 1),
}


GRADIENTS = [NormGradient(11, 37, 1e-5), NormGradient(2, 1, 1e-5)]


def some_schedules(operator, core, count=3):
    """The favourite, one of each staging and kind of pass, and others from the whole space."""
    extension = (Vectored if core.has("zve32x") else Streamed).extension
    space = SPECIALISERS[type(operator), extension].schedules(operator, core)
    legal = []
    for schedule in dict.fromkeys(space):
        try:
            plan_of(operator, schedule)
        except Unsupported:
            continue
        legal.append(schedule)
    random.Random(0).shuffle(legal)
    kinds = {(getattr(it, "staging", None) or it.along, it.passes > 1): it for it in legal}
    return [
        *dict.fromkeys([extended_schedules(operator, core)[0], *kinds.values(), *legal[:count]])
    ]


@pytest.mark.parametrize("name", WINDOWS)
def test_int8_on_vectors(name):
    operator = WINDOWS[name]()
    chosen = some_schedules(operator, VECTOR)
    narrow = replace(chosen[0], lmul=1, length=min(chosen[0].length, 16), rows=1, columns=1)
    others = [replace(narrow, rescaling=form) for form in ("general", "short")]
    rtl.run(operator, [*chosen, *others], isa=VECTOR.isa, count=2)


@pytest.mark.parametrize("core", [FLOAT_VECTOR, STREAMS], ids=str)
@pytest.mark.parametrize("name", FLOATS)
def test_float32_with_nans_and_infinities_in_one_instance(name, core):
    operator, draw = FLOATS[name], np.random.default_rng(1)
    arrays = [
        draw.standard_normal((2, *it.shape), np.float32) for it in make.layer(operator).inputs
    ]
    for value in (np.nan, -np.nan, np.inf, -np.inf):
        arrays[0][1].flat[draw.integers(arrays[0][1].size)] = value
    rtl.run(operator, some_schedules(operator, core, 2), *arrays, isa=core.isa, count=2)


@pytest.mark.parametrize("core", [FLOAT_VECTOR, STREAMS], ids=str)
def test_a_sign_is_exact_from_the_least_number_to_the_greatest(core):
    sizes = np.array([0, 2.0**-149, 2.0**-126, 1e-20, 0.5, 1, 3, 3e38, np.inf], np.float32)
    values = np.concatenate([sizes, -sizes])
    operator = formula("sign", make.operand(values.shape))
    rtl.run(operator, some_schedules(operator, core, 1), values, isa=core.isa)


@pytest.mark.parametrize("core", [INTEGER, FLOAT], ids=str)
@pytest.mark.parametrize("name", ["matmul", "long matmul", "layernorm", "short layernorm"])
def test_the_plain_cores_have_these_kernels_too(name, core):
    rtl.run(FLOATS[name], [Naive(), *schedules(FLOATS[name])], isa=core.isa)


@pytest.mark.parametrize("core", [INTEGER, STREAMS], ids=str)
@pytest.mark.parametrize("operator", GRADIENTS, ids=lambda it: it.title)
def test_a_normalisations_gradient_holds_far_from_zero_and_with_a_nan(operator, core):
    arrays = np.random.default_rng(1).standard_normal((2, 3, *operator.input_shape), np.float32)
    arrays[0, 1] += 300
    arrays[0, 2].flat[0] = arrays[1, 2].flat[-1] = np.nan
    rtl.run(operator, [Naive(), *schedules(operator, core)], *arrays, isa=core.isa, count=3)


def test_rescaling_by_the_definition_is_exact_at_its_extremes():
    operator = make.convolution((4, 4, 8), 16, 1)
    factors = [2.0**-32, 2.0**-31, 1e-7, 0.25, 0.5, 0.75, 0.999999999, 1.0, 1.5, 2.0**20, 0.0]
    bias = np.resize([2**31 - 200_000, -(2**31) + 200_000, 0], 16).astype(np.int32)
    operator = replace(operator, rescale=make_rescale(np.resize(factors, 16)), bias=bias)
    chosen = some_schedules(operator, VECTOR)
    assert {it.rescaling for it in chosen} == {"general"}
    rtl.run(operator, chosen, isa=VECTOR.isa)


@pytest.mark.parametrize("count", [2, 3, 49, 1000])
def test_int8_means_round_as_the_reference_does(count):
    operator = make.pool("avgpool", (1, count, 64), (1, count))
    # Sums at both ends of the range, and on either side of a half.
    totals = np.resize([127 * count, -128 * count, *(np.arange(-31, 31) * count // 2)], 64)
    image = (totals + np.arange(count)[:, None]) // count
    rtl.run(
        operator,
        extended_schedules(operator, VECTOR)[:1],
        image.astype(np.int8)[None],
        isa=VECTOR.isa,
    )


def test_a_core_is_offered_only_what_it_can_run():
    def kinds(operator, core):
        return {type(it) for it in schedules(operator, core)} & {Vectored, Streamed}

    cores = (INTEGER, FLOAT, VECTOR, FLOAT_VECTOR, STREAMS)
    assert [kinds(WINDOWS["conv"](), it) for it in cores] == [
        set(),
        set(),
        {Vectored},
        {Vectored},
        set(),
    ]
    assert [kinds(FLOATS["conv"], it) for it in cores] == [
        set(),
        set(),
        set(),
        {Vectored},
        {Streamed},
    ]
    small = CoreConfig("rv32im_zve32x", vlen=128, lanes=2)
    assert {(it.vlen, it.lanes) for it in extended_schedules(WINDOWS["conv"](), small)} == {
        (128, 2)
    }


def test_schedules_come_back_from_json_as_they_were():
    adapter = pydantic.TypeAdapter(StoredSchedule)
    for core in (FLOAT_VECTOR, STREAMS):
        for schedule in (Naive(), *schedules(FLOATS["conv"], core)):
            assert adapter.validate_json(adapter.dump_json(schedule)) == schedule


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        (Vectored(128, 4, 1, 8, staging="copy"), "holds 4 elements"),
        (Vectored(512, 4, 4, 8, 3, 3, 1, 3, 3, "copy"), "groups of 4 registers"),
        (Vectored(512, 4, 1, 8), "cannot be read in place"),
        (Vectored(512, 4, 1, 8, unroll=2, staging="copy"), "unrolled"),
        (Streamed(20), "larger than the layer"),
        (Streamed(4, passes=2), "equal passes"),
    ],
)
def test_refusals(schedule, cause):
    with pytest.raises(Unsupported, match=cause):
        generate(FLOATS["conv"], schedule)


@pytest.mark.parametrize(
    ("isa", "instruction", "is_refused"),
    [
        (VECTOR.isa, "vadd.vv v1, v2, v3", False),
        (VECTOR.isa, "vadd.vv v1, v2, v3, v0.t", True),
        (VECTOR.isa, "vlse8.v v1, (a0), a1", True),
        (VECTOR.isa, "vfadd.vv v1, v2, v3", True),
        (FLOAT_VECTOR.isa, "vfadd.vv v1, v2, v3", False),
        (FLOAT.isa, "vle32.v v1, (a0)", True),
    ],
)
def test_firmware_outside_the_subset_is_refused_before_it_runs(isa, instruction, is_refused):
    step = make.step(make.table_lookup((1, 1, 4)))
    head = "static void STEP(void *output, const void *input, const void *constants, void *scratch)"
    task = Task(step, Kernel(f'{MACRO}\n{head} {{ VECTOR("{instruction}", ); }}'))
    if is_refused:
        with pytest.raises(CompileError, match=f"{isa} does not run: 0x"):
            build_firmware([task], step.inputs, [step.output], isa)
    else:
        assert build_firmware([task], step.inputs, [step.output], isa).elf
