"""The benchmark gives its rivals their due, and says what it compared."""

import numpy as np
import onnx
import pytest

from bench import __main__ as command
from bench import engines, measure, rivals, summary, workload
from bench.measure import Column
from bench.report import Row, narrowing
from bench.workload import Group, ModelFile, Workload
from conformance import networks

FILE = ModelFile(bytes=100_000_000, narrowable_bytes=0)


class Toy(Workload):
    name, axes, sizes = "toy", "rows", ((1,), (2,))

    def __init__(self, path=None, group=Group.MODELS):
        self.path, self.group = path, group

    def inputs(self, size):
        return workload.random_arrays(np.float32, (*size, 1024))

    def onnx_file(self):
        return self.path


def timed(engine, *seconds, **facts):
    times = dict(zip(Toy.sizes, seconds, strict=False))
    return Column(engine, FILE, version="1", seconds=times, **facts)


def product_with(matrix, path):
    graph = "f (float[n, 1024] x) => (float[n, 1024] y) { y = MatMul(x, w) }"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> {graph}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(matrix, "w"))
    onnx.save(model, path / "m.onnx", save_as_external_data=True, location="weights")
    return Toy(path / "m.onnx")


def test_onnx_runtime_counts_with_its_better_time_at_each_size():
    plain, bound = timed(rivals.OnnxRuntime, 2, 50), timed(rivals.OnnxRuntimeBound, 30, 8)
    row = Row(Toy(), [timed(engines.Pliant, 1, 1), plain, bound])
    assert row.speed(row.onnx_runtime) == row.speed(row.rivals) == pytest.approx(4)


def test_bound_call_writes_the_results_in_place(tmp_path):
    (matrix,) = workload.random_arrays(np.float32, (1024, 1024))
    toy = product_with(matrix, tmp_path)
    call = rivals.OnnxRuntimeBound(toy, 1).bind(toy.inputs((3,)))
    (first,) = call()
    first.fill(0)
    assert call()[0] is first
    np.testing.assert_allclose(first, toy.inputs((3,))[0] @ matrix, atol=1e-2)


def test_lower_precision_has_a_ratio_of_its_own():
    default = timed(rivals.OpenVinoDefault, 1, 1, precision="bf16", errors={(1,): 0.02})
    row = Row(Toy(), [timed(engines.Pliant, 2, 2), timed(rivals.OpenVino, 3, 3), default])
    cells = summary.speed_cells(row)
    assert (cells["Against the best rival"], cells["Rivals that ran"]) == ("1.50x", "openvino")
    assert cells["Against openvino-default"] == "0.50x"
    assert cells["Its precision and error"] == "bf16, 2e-02"


def test_lower_precision_is_timed_despite_its_error_and_is_no_reference():
    class Giving:
        def __init__(self, value):
            self.run = lambda size: ([np.array([value])], None)

    results = {rivals.OpenVinoDefault: 1.5, engines.Pliant: 1.0, rivals.OpenVino: 1.0}
    results[rivals.TorchEager] = 1.5
    entrants = [(Column(engine, FILE), Giving(value)) for engine, value in results.items()]
    passed = {it.engine: it.errors[(1,)] for it, _ in measure.check(entrants, (1,), 1e-4, None)}
    assert passed == {rivals.OpenVino: 0, engines.Pliant: 0, rivals.OpenVinoDefault: 0.5}


def test_summary_names_the_rivals_that_ran_and_keeps_groups_apart(capsys):
    ours, theirs = timed(engines.Pliant, 1, 1), timed(rivals.OnnxRuntime, 2, 2)
    model = Row(Toy(), [ours, theirs, timed(rivals.OpenVino, 5), timed(rivals.Iree)])
    kernel = Row(Toy(group=Group.KERNELS), [ours, timed(rivals.Xla, 70, 70)])
    summary.print_summary([model, kernel])
    printed = capsys.readouterr().out
    assert "| onnxruntime, openvino (1 of 2 sizes) |" in printed and "iree" not in printed
    assert "best rival, over 1 of 1 real models: geometric mean 2.00x" in printed
    assert "best rival, over 1 of 1 small kernels and loops: geometric mean 70.00x" in printed


@pytest.mark.parametrize(
    ("rounded", "is_narrowed"),
    [
        (lambda x: x, False),
        (lambda x: x.astype(np.float16).astype(np.float32), True),
        (lambda x: (x.view(np.uint32) & 0xFFFF0000).view(np.float32), True),
    ],
    ids=["f32", "f16", "bf16"],
)
def test_narrowed_weights_are_reported(tmp_path, rounded, is_narrowed):
    toy = product_with(rounded(*workload.random_arrays(np.float32, (1024, 1024))), tmp_path)
    engine, file = engines.Pliant(toy, 1), workload.examine(toy.onnx_file())
    assert file.bytes > 1024 * 1024 * 4
    column = Column(engines.Pliant, file, module_bytes=engine.module_bytes())
    assert (column.module_bytes < 0.7 * file.bytes) == bool(narrowing(column)) == is_narrowed


def test_measuring_gives_what_compiling_took(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PLIANT_CACHE", "off")
    wanted = [engines.Pliant, rivals.OnnxRuntime, rivals.OnnxRuntimeBound]
    (kind,) = command.WORKLOADS["while"]
    row = Row(kind(), measure.measure(kind(), wanted, threads=1, rounds=1, new_sizes=False))
    assert summary.speed_cells(row)["Rivals that ran"] == "onnxruntime, onnxruntime-bound"
    assert int(summary.memory_cells(row)["Peak MB, compiling"].replace(",", "")) > 20


def test_decoder_in_pytorch_copies_its_cache_once(tmp_path):
    import torch
    import transformers

    config = transformers.GPT2Config(vocab_size=8, n_embd=8, n_layer=2, n_head=2)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    network = networks.decoder(str(tmp_path))
    inputs = [example for example, _ in network.inputs.values()]
    with torch.profiler.profile() as profile, torch.no_grad():
        _, *caches = network(*inputs)
    assert [x.shape[2] for x in caches] == [8] * 4
    assert sum(event.name == "aten::cat" for event in profile.events()) == len(caches)
