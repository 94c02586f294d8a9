"""The runtime's own math: its accuracy, its special cases, and the same bits everywhere."""

import hashlib
import math
import random

import numpy as np
import pytest
from mpmath import mp, mpf

import fullpass as fp

REFERENCES = {
    "log": mp.log,
    "log1p": mp.log1p,
    "log2": lambda x: mp.log(x) / mp.ln2,
    "log10": mp.log10,
    "exp": mp.exp,
    "exp2": lambda x: mp.power(2, x),
    "expm1": mp.expm1,
    "tanh": mp.tanh,
    "sin": mp.sin,
    "cos": mp.cos,
    "power": mp.power,
}

# The start of the SHA-256 of each function's results. Saved transforms hold values that came from
# these functions, so a mismatch is a fault in the code or the build: never record them again.
CHECKSUMS = {
    "log": {"float32": "711438abc36206a4", "float64": "9fcdcd1fa600fb24"},
    "log1p": {"float32": "30d89ce80014d2ac", "float64": "ad42771f1e2e4e3f"},
    "log2": {"float32": "64550e8b12f2dce3", "float64": "e7d33e999e086be7"},
    "log10": {"float32": "89f8484c15984628", "float64": "900b13af90970248"},
    "exp": {"float32": "2dee3f3b4552786a", "float64": "df949ff65bb3af2c"},
    "exp2": {"float32": "42511b4cbf7a4724", "float64": "8e0296fff04dae00"},
    "expm1": {"float32": "5220a355845819b5", "float64": "9efac65f36861589"},
    "tanh": {"float32": "94d37f4d8d040a18", "float64": "19b0660623389290"},
    "sin": {"float32": "59c55991cd4a310e", "float64": "8d8b3436f0da5d0b"},
    "cos": {"float32": "073fc235577bb581", "float64": "edad0951961e710c"},
    "power": {"float32": "99676958868a0498", "float64": "cc502ec6e1714b74"},
}

each_function = pytest.mark.parametrize("name", REFERENCES)
each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])


def apply(name, *arrays, batch_size=None):
    rows = fp.Dataset.from_tensor_slices(dict(zip("xy", arrays)))
    batches = rows.batch(batch_size or len(arrays[0]))
    results = batches.map(lambda batch: getattr(np, name)(*(batch[k] for k in "xy"[: len(arrays)])))
    result = np.concatenate(list(results))
    assert result.dtype == arrays[0].dtype
    return result


def make_arguments(name, dtype, count):
    """`count` points from each region of the domain, made by arithmetic that IEEE 754 fixes."""
    draw, info = random.Random(0).random, np.finfo(dtype)
    lowest, highest = info.minexp - info.nmant, info.maxexp - 1

    def uniform(low, high):
        return np.array([low + (high - low) * draw() for _ in range(count)])

    def magnitudes(low, high):
        return np.ldexp(uniform(1, 2), np.floor(uniform(low, high)).astype(np.int32))

    def signed(low, high):
        return np.copysign(magnitudes(low, high), uniform(-1, 1))

    near_one, subnormal = 1 + signed(-info.nmant, -3), magnitudes(lowest, info.minexp)
    positive = [magnitudes(lowest, highest), uniform(0.5, 2), near_one, subnormal]
    if name == "power":
        x = np.concatenate(positive).astype(dtype).astype(np.float64)
        # A bound on |log2(x)|, so that results span the whole range and stay finite.
        bound = np.where(abs(x - 1) < 0.5, 2 * abs(x - 1), abs(np.frexp(x)[1]) + 1)
        y = np.concatenate([uniform(-highest, highest) for _ in positive]) / bound
        x, y = np.append(x, uniform(-9, -0.1)), np.append(y, np.floor(uniform(-20, 20)))
        return x.astype(dtype), y.astype(dtype)
    if name in ("log", "log2", "log10"):
        regions = positive
    elif name == "log1p":
        regions = [*positive, signed(-60, -1), magnitudes(-info.nmant, -1) - 1]
    elif name in ("sin", "cos"):
        near_zeros = np.floor(magnitudes(0, 24)) * (math.pi / 2)
        regions = [uniform(-7, 7), signed(-30, 22), signed(lowest, highest), near_zeros]
    else:
        scale = 1 if name == "exp2" else 0.693
        wide, underflowing = uniform(lowest - 2, highest), uniform(lowest - 2, info.minexp + 2)
        regions = [wide * scale, underflowing * scale, uniform(-20, 20), signed(-60, 1), subnormal]
    return (np.concatenate(regions).astype(dtype),)


def assert_same_bits(actual, expected):
    bits = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual.view(bits), expected.view(bits))


@each_function
@each_dtype
def test_results_are_nearly_correctly_rounded(name, dtype):
    arguments, info = make_arguments(name, dtype, 80), np.finfo(dtype)
    points = zip(*(array.tolist() for array in arguments))
    with mp.workprec(120):
        for point, result in zip(points, apply(name, *arguments).tolist()):
            exact = REFERENCES[name](*map(mpf, point))
            ulp = mp.ldexp(1, max(mp.frexp(exact)[1] - 1, info.minexp) - info.nmant)
            assert abs(result - exact) < 0.52 * ulp, point


@each_function
@each_dtype
def test_results_have_the_same_bits_on_every_processor(name, dtype):
    results = apply(name, *make_arguments(name, dtype, 4000))
    assert hashlib.sha256(results.tobytes()).hexdigest()[:16] == CHECKSUMS[name][dtype]


@each_function
@each_dtype
def test_one_row_has_the_same_bits_as_a_block(name, dtype):
    arguments = make_arguments(name, dtype, 16)
    assert_same_bits(apply(name, *arguments, batch_size=1), apply(name, *arguments))


@each_function
@each_dtype
def test_special_cases_are_those_of_numpy_with_one_nan(name, dtype):
    info = np.finfo(dtype)
    values = np.array([0, info.smallest_subnormal, 0.5, 1, 2, 3, 2000, info.max, np.inf, np.nan])
    values = np.concatenate([values, -values]).astype(dtype)
    arguments = [a.ravel() for a in np.meshgrid(values, values)] if name == "power" else [values]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*arguments)
    expected[np.isnan(expected)] = np.nan
    special = ~np.isfinite(expected) | (expected == 0) | (abs(expected) == 1)
    # Next to zero, one ulp is all of a number, and NumPy's own versions disagree.
    special &= (abs(arguments[0]) != info.smallest_subnormal) | (expected != 0)
    actual = apply(name, *arguments)
    assert_same_bits(actual[special], expected[special])
    tolerances = {"rtol": 8 * info.eps, "atol": info.smallest_subnormal}
    np.testing.assert_allclose(actual[~special], expected[~special], **tolerances)


@each_dtype
def test_results_that_can_be_exact_are(dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    powers_of_two = np.ldexp(1.0, exponents).astype(dtype)
    assert_same_bits(apply("exp2", exponents.astype(dtype)), powers_of_two)
    assert_same_bits(apply("log2", powers_of_two), exponents.astype(dtype))
    assert apply("log10", np.array([10**i for i in range(11)], dtype)).tolist() == list(range(11))
    pairs = [(x, y) for x in range(-30, 31) for y in range(54) if abs(x**y) < 2**info.nmant]
    assert apply("power", *np.array(pairs, dtype).T).tolist() == [x**y for x, y in pairs]


@each_dtype
def test_first_and_second_powers_equal_plain_products(dtype):
    (x,) = make_arguments("exp", dtype, 200)
    assert_same_bits(apply("power", x, np.full_like(x, 1)), x)
    assert_same_bits(apply("power", x, np.full_like(x, 2)), x * x)


@pytest.mark.parametrize("name", [name for name in REFERENCES if name[:3] in ("log", "exp", "tan")])
@each_dtype
def test_increasing_functions_do_not_step_back_between_table_entries(name, dtype):
    if name.startswith("log"):
        edges = np.arange(513, 4096) / 1024 - (name == "log1p")
    else:
        step = {"exp2": 1, "tanh": math.log(2) / 2}.get(name, math.log(2)) / 128
        edges = (np.arange(-2000, 2000) + 0.5) * step
    edges = edges.astype(dtype)
    x = np.unique([edges + i * np.spacing(edges) for i in range(-4, 5)])
    assert (np.diff(apply(name, x)) >= 0).all()


@pytest.mark.parametrize("share_of_others", [0, 0.05, 0.5])
def test_log1p_of_counts_has_the_bits_of_each_value_alone(share_of_others):
    """Long runs of small counts are looked up, and short arrays are computed."""
    rng = np.random.default_rng(0)
    x = np.resize(np.arange(4100, dtype=np.float32), 9000)
    others = np.float32([-0.0, 0.5, -1, -2, 1e30, 4095.5, np.nan, np.inf, -np.inf])
    x = np.where(rng.random(len(x)) < share_of_others, rng.choice(others, len(x)), x)
    transform = fp.analyze(lambda row: {"y": np.log1p(row["x"])}, {"x": x[:1]})
    found = transform({"x": x})["y"]
    alone = np.concatenate([transform({"x": part})["y"] for part in np.split(x, 90)])
    assert found.tobytes() == alone.tobytes()
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, np.log1p(x.astype(float)), rtol=1e-7)
