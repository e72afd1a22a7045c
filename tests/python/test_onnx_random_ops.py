"""The random ops. Their seeds are fixed, so these statistics always come out the same."""

import numpy as np
import pytest

from onnx_support import assert_same, compile_text, f32, zeros

COUNT = 200_000


def draw(node, x, **options):
    return compile_text(f"g (float[n,m] x) => (y) {{ y = {node}(x) }}", **options)(x)


def test_uniform():
    y = draw("RandomUniformLike<low = -1.0, high = 3.0, seed = 1.0>", zeros(1, COUNT))
    assert y.min() >= -1 and y.max() <= 3
    assert np.histogram(y, 10, (-1, 3))[0] == pytest.approx(COUNT / 10, rel=0.03)


def test_normal():
    (y,) = draw("RandomNormalLike<mean = 5.0, scale = 2.0, seed = 1.0>", zeros(1, COUNT))
    assert np.quantile(y, [0.02275, 0.5, 0.84134]) == pytest.approx([1, 5, 7], abs=0.05)
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < 0.01


def test_bernoulli():
    y = draw("Bernoulli<seed = 1.0>", np.tile(f32([0, 0.3, 1]), (COUNT, 1)))
    assert y.mean(0).tolist() == [0, pytest.approx(0.3, abs=0.005), 1]


def test_multinomial():
    (y,) = draw(f"Multinomial<sample_size = {COUNT}, seed = 1.0>", f32([[0, -np.inf, np.log(3)]]))
    assert (np.bincount(y) / COUNT).tolist() == [
        pytest.approx(0.25, abs=0.005),
        0,
        pytest.approx(0.75, abs=0.005),
    ]


def test_dropout():
    module = compile_text(
        "g (float[n] x, float r, bool t) => (y, kept) { y, kept = Dropout<seed = 1>(x, r, t) }"
    )
    ones = np.ones(COUNT, np.float32)
    y, kept = module(ones, 0.75, True)
    assert kept.mean() == pytest.approx(0.25, abs=0.005)
    assert_same(y, f32(4 * kept))
    assert_same(module(ones, 0.75, False), [ones, ones > 0])


def test_a_seed_fixes_the_numbers_at_any_thread_count():
    def numbers(seed, threads):
        return draw(f"RandomUniformLike<seed = {seed}>", zeros(2, COUNT), threads=threads)

    assert_same(numbers(1.0, 1), numbers(1.0, 2))
    assert (numbers(1.0, 1) != numbers(2.0, 1)).mean() > 0.99


@pytest.mark.parametrize(("seed", "distinct"), [("", 8), (", seed = 1.0", 4)])
def test_each_trip_draws_anew_and_without_a_seed_each_call(seed, distinct):
    module = compile_text(f"""g (int64 n) => (all) {{
        all = Loop(n, "") <body = b (int64 i, bool c) => (bool d, double[1] y) {{
            d = Identity(c) y = RandomUniform<shape = [1], dtype = 11{seed}>() }}> }}""")
    assert len(np.unique([module(4), module(4)])) == distinct
