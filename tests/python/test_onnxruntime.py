"""`pliant.onnxruntime`. Each scenario runs on ONNX Runtime too, and must have the same outcome."""

import inspect
import json
import pickle
import queue
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import pliant
import pliant.onnxruntime as ort
from pliant.onnxruntime import _types
from pliant.onnxruntime.capi import onnxruntime_pybind11_state as errors

X = np.arange(6, dtype=np.float32).reshape(3, 2)
FEED = {"x": X, "y": X}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parsed(graph):
    opsets = '"": 21, "ai.onnx.ml": 1, "my": 1'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> g{graph}")


def model(graph):
    return parsed(graph).SerializeToString()


ADD = model("(float[n,2] x, float[m,?] y) => (float[n,2] z, w) { z = Add(x, y)  w = Neg(x) }")
CONTAINERS = model("""(seq(float[k]) a, optional(float[2,k]) b, float c, float[2] d)
    => (seq(float[k]) s, optional(float[2,k]) o, float[2] v) <float[2] d = {1, 2}> {
    s = Identity(a)  o = Identity(b)  v = Mul(c, d) }""")
ENDLESS = model("""(int64 count, float[n] x) => (float[n] y) {
    y = Loop(count, , x) <body = body(int64 i, bool go, float[n] a) => (bool on, float[n] b) {
        on = Identity(go)  b = Cos(a) }> }""")


def plain(value):
    """In a form in which equal values have the same types and shapes too."""
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, value.tolist()
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if type(value).__name__ == "NodeArg":
        return value.name, value.type, value.shape, str(value)
    if type(value).__name__ == "OrtValue":
        facts = "data_type", "device_name", "element_type", "has_value", "is_tensor", "numpy"
        facts += "is_sparse_tensor", "is_tensor_sequence", "shape", "tensor_size_in_bytes"
        return plain([getattr(value, fact)() for fact in facts])
    return value


def agree(scenario):
    assert plain(scenario(ort)) == plain(scenario(onnxruntime))


def fail_alike(scenario):
    with pytest.raises(Exception) as theirs:
        scenario(onnxruntime)
    # That is so also for a program which catches ONNX Runtime's own class.
    with pytest.raises(theirs.type) as ours:
        scenario(ort)
    assert ours.type.__name__ == theirs.type.__name__
    if str(theirs.value).startswith("[ONNXRuntimeError]"):
        assert str(ours.value).split(" : ")[:3] == str(theirs.value).split(" : ")[:3]
        assert isinstance(
            pickle.loads(pickle.dumps(ours.value)), getattr(errors, ours.type.__name__)
        )
    return str(ours.value)


def signature(session):
    return session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()


@pytest.mark.parametrize("name", ["InferenceSession", "IOBinding", "OrtValue"])
def test_arguments_have_the_same_names(name):
    ours, theirs = getattr(ort, name), getattr(onnxruntime, name)
    methods = [it for it in dir(ours) if not it.startswith("_")]
    for method in methods + ([] if name == "OrtValue" else ["__init__"]):
        got, wanted = (
            list(inspect.signature(getattr(it, method)).parameters) for it in (ours, theirs)
        )
        assert got == [it for it in wanted if it != "memory_info"], method


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_fields_and_defaults(name):
    def fields(engine):
        options = getattr(engine, name)()
        values = {it: getattr(options, it) for it in dir(options) if not it.startswith("_")}
        return {it: getattr(x, "value", x) for it, x in values.items() if not callable(x)}

    agree(fields)
    fail_alike(lambda engine: setattr(getattr(engine, name)(), "misspelt", 1))


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enumerations(name):
    agree(lambda engine: {key: int(it) for key, it in getattr(engine, name).__members__.items()})


def test_element_types_are_onnx_s():
    for code in onnx.helper.get_all_tensor_dtypes() - {onnx.TensorProto.STRING}:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
        assert _types.code_of(dtype) == code
        assert (
            _types.tensor_type(dtype) == f"tensor({onnx.TensorProto.DataType.Name(code).lower()})"
        )


@pytest.mark.parametrize(
    "graph",
    [
        ADD,
        CONTAINERS,
        model("(bool[n] a) => (int8[k] c) { c = Cast<to = 3>(a) }"),
        model("""(float16[n,3] x) => (y, int64[two] s, c) {
            y = Transpose(x)  s = Shape(x)  c = Concat<axis = 0>(x, x) }"""),
        model("(uint8[n,3] x) => (int64[2,found] y, uint8[n,3] x) { y = NonZero(x) }"),
    ],
    ids=range(5),
)
def test_signatures(graph):
    # The second session is from the cache.
    for _ in range(2):
        agree(lambda engine: signature(engine.InferenceSession(graph)))


@pytest.mark.parametrize("is_filled", [False, True])
def test_metadata(is_filled):
    proto = onnx.load_from_string(ADD)
    if is_filled:
        proto.producer_name, proto.domain, proto.model_version = "maker", "org.example", 2**53 + 1
        proto.doc_string, proto.graph.doc_string = 'a "model"\0\n', "größer"
        onnx.helper.set_model_props(proto, {"names": "{0: '人'}", "": "empty"})
    fields = [it for it in dir(onnxruntime.ModelMetadata) if not it.startswith("_")]

    def scenario(engine):
        metadata = engine.InferenceSession(proto.SerializeToString()).get_modelmeta()
        return [getattr(metadata, it) for it in fields]

    agree(scenario)


@pytest.mark.parametrize("names", [None, [], ["w"], ("w", "z", "w")])
def test_outputs_are_chosen_by_name(names):
    Path("m.onnx").write_bytes(ADD)
    for source in ADD, "m.onnx", Path("m.onnx"):
        agree(lambda engine, source=source: engine.InferenceSession(source).run(names, FEED))


def test_forms_of_input():
    def scenario(engine):
        forms = [X.tolist(), np.asfortranarray(X), X[::-1], engine.OrtValue.ortvalue_from_numpy(X)]
        session = engine.InferenceSession(ADD)
        return [session.run(None, {"y": X, "x": x}) for x in forms]

    agree(scenario)


def test_sequences_optionals_and_overridden_initializers():
    feed = {"a": [X[0], X[:, 0]], "c": np.array(3, np.float32)}
    for more in {"b": None}, {"b": X.T}, {"b": None, "d": X[2]}:
        agree(lambda it, more=more: it.InferenceSession(CONTAINERS).run(None, feed | more))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("keys", "labels"), [("int64", "int64s = [7, 3]"), ("string", 'strings = ["no", "sí"]')]
)
def test_a_zipmap_gives_maps(keys, labels):
    graph = model(f"""(float[n,2] x) => (seq(map({keys}, float[])) y) {{
        z = ai.onnx.ml.ZipMap<classlabels_{labels}>(x)  y = Identity(z) }}""")
    direct = onnx.load_from_string(graph)
    del direct.graph.node[1]
    direct.graph.node[0].output[0] = "y"
    wanted = onnxruntime.InferenceSession(direct.SerializeToString())
    for session in map(ort.InferenceSession, [graph, direct.SerializeToString()]):
        assert plain(signature(session)) == plain(signature(wanted))
        assert session.run(None, {"x": X}) == wanted.run(None, {"x": X})


@pytest.mark.parametrize(
    ("names", "feed", "words"),
    [
        (None, {"x": X}, r"Required inputs (['y']) are missing"),
        (None, FEED | {"q": X}, "Invalid input name: q"),
        (["q"], FEED, "Invalid output name: q"),
        ("z", FEED, "list of names"),
        (
            None,
            FEED | {"x": X.astype(float)},
            "Actual: (tensor(double)) , expected: (tensor(float))",
        ),
        (None, FEED | {"x": X.astype(str)}, "Actual: (tensor(string))"),
        (None, FEED | {"x": X[0]}, "Invalid rank for input: x Got: 1 Expected: 2"),
        (None, FEED | {"x": X.T}, "index: 1 Got: 3 Expected: 2"),
        (None, FEED | {"x": [[1, 2], [3]]}, "input 'x' is no tensor"),
        (None, FEED | {"y": X[:2]}, "cannot broadcast"),
    ],
)
def test_bad_calls(names, feed, words):
    assert words in fail_alike(lambda engine: engine.InferenceSession(ADD).run(names, feed))


@pytest.mark.parametrize(
    ("node", "operand"),
    [
        ("Gather(x, i)", [9]),
        ("GatherElements(x, i)", [[9]]),
        ("GatherND(x, i)", [[9]]),
        ("ScatterElements(x, i, x)", [[9, 9]] * 3),
        ("ScatterND(x, i, x)", [[9]] * 3),
        ("Reshape(x, i)", [9, 9]),
        ("Expand(x, i)", [9, 9]),
        ("Div(i, i)", [0]),
    ],
)
def test_operators_that_fail(node, operand):
    feed = {"x": X, "i": np.array(operand)}
    graph = model(f"(float[a,b] x, int64{list(feed['i'].shape)} i) => (z) {{ z = {node} }}")
    assert node.partition("(")[0] in fail_alike(
        lambda it: it.InferenceSession(graph).run(None, feed)
    )


@pytest.mark.parametrize(
    "source",
    [
        "absent.onnx",
        ".",
        b"",
        b"not a model",
        ADD[:40],
        3,
        model("(float[n] x) => (float[n] z) { z = Unheard(x) }"),
        model("(float[n] x) => (float[n] z) { z = my.Own(x) }"),
        model("(float[n] x) => (float[n] z) { z = Neg<a = 1>(x) }"),
        model("(float[n] x) => (float[n] z) { z = Add(x, y) }"),
        model("(float[n] x, int64[n] y) => (float[n] z) { z = Add(x, y) }"),
        model("(float[2] x, float[3] y) => (float[n] z) { z = Add(x, y) }"),
    ],
    ids=range(12),
)
def test_bad_models(source):
    assert fail_alike(lambda engine: engine.InferenceSession(source))


def test_what_only_onnx_runtime_can_run_is_an_error():
    with pytest.raises(errors.NotImplemented, match="unsupported types: string"):
        ort.InferenceSession(model("(string[n] x) => (string[n] y) { y = Identity(x) }"))
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = "m.ort"
    onnxruntime.InferenceSession(ADD, options)
    with pytest.raises(errors.NotImplemented, match="ONNX Runtime's own format"):
        ort.InferenceSession("m.ort")


def test_tuning_options_are_accepted():
    def scenario(engine):
        options, run = engine.SessionOptions(), engine.RunOptions()
        options.graph_optimization_level = engine.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.execution_mode = engine.ExecutionMode.ORT_PARALLEL
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.set_denormal_as_zero", "0")
        run.add_run_config_entry("memory.enable_memory_arena_shrinkage", "")
        providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
        session = engine.InferenceSession(
            ADD, options, providers, disabled_optimizers=["GeluFusion"]
        )
        session.disable_fallback()
        session.set_providers(["CPUExecutionProvider"], [{}])
        return (
            session.run(None, FEED, run),
            session.get_providers(),
            session.get_provider_options(),
            session.get_session_options().get_session_config_entry(
                "session.intra_op.allow_spinning"
            ),
            session.end_profiling(),
        )

    agree(scenario)
    fail_alike(lambda engine: engine.SessionOptions().get_session_config_entry("absent"))


def test_threads_are_limited():
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    assert ort.InferenceSession(ADD, options)._function._native.threads() == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda it: it.add_initializer("w", ort.OrtValue.ortvalue_from_numpy(X)),
        lambda it: it.add_external_initializers(["w"], [ort.OrtValue.ortvalue_from_numpy(X)]),
        lambda it: it.register_custom_ops_library("ops.so"),
        lambda it: it.add_session_config_entry("session.set_denormal_as_zero", "1"),
        lambda it: (
            setattr(it, "optimized_model_filepath", "out.onnx") or ort.InferenceSession(ADD, it)
        ),
        lambda it: ort.set_seed(1),
    ],
)
def test_options_that_would_change_results_are_errors(change):
    with pytest.raises(errors.NotImplemented):
        change(ort.SessionOptions())


@pytest.mark.parametrize("name", ["TensorrtExecutionProvider", "CUDAExecutionProvider", "Misspelt"])
def test_a_provider_that_cannot_be_had_is_never_skipped(name, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    session = ort.InferenceSession(ADD, providers=ort.get_available_providers())
    for providers in [name], [(name, {}), "CPUExecutionProvider"]:
        with pytest.raises(errors.EPFail, match=name):
            session.set_providers(providers)
    assert session.get_providers() == ["CPUExecutionProvider"]
    np.testing.assert_array_equal(session.run(["z"], FEED), [2 * X])


@pytest.mark.parametrize("way", ["name", "denotation"])
def test_overridden_sizes(way):
    proto = onnx.load_from_string(ADD)
    proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"

    def session(engine):
        options = engine.SessionOptions()
        override = getattr(options, f"add_free_dimension_override_by_{way}")
        override("n" if way == "name" else "data_batch", 3)
        override("unused", 9)
        return engine.InferenceSession(proto.SerializeToString(), options)

    agree(lambda engine: (signature(session(engine)), session(engine).run(None, FEED)))
    fail_alike(lambda engine: session(engine).run(None, {"x": X[:1], "y": X[:1]}))


@pytest.mark.parametrize("way", ["folder", "memory"])
def test_bytes_with_external_data(way):
    proto = parsed("(float[n,2] x) => (float[n,400] y) { y = MatMul(x, w) }")
    proto.graph.initializer.append(numpy_helper.from_array(np.tile(X[:2], 200), "w"))
    Path("folder").mkdir()
    onnx.save(proto, "folder/model.onnx", save_as_external_data=True, location="data")
    data = Path("folder/data").read_bytes()

    def scenario(engine):
        options = engine.SessionOptions()
        if way == "folder":
            key = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(key, str(Path("folder").absolute()))
        else:
            options.add_external_initializers_from_files_in_memory(["data"], [data], [len(data)])
        return engine.InferenceSession(Path("folder/model.onnx").read_bytes(), options).run(
            None, {"x": X}
        )

    agree(scenario)
    assert sorted(path.name for path in Path("folder").iterdir()) == ["data", "model.onnx"]


def test_a_saved_module_serves_as_the_model():
    pliant.compile(ADD).save("m.pliant")
    wanted = onnxruntime.InferenceSession(ADD)
    for session in map(ort.InferenceSession, ["m.pliant", Path("m.pliant").read_bytes()]):
        assert plain(signature(session)) == plain(signature(wanted))
        assert plain(session.run(None, FEED)) == plain(wanted.run(None, FEED))
        assert session.get_modelmeta().graph_name == "g"


def test_the_compiler_s_warnings_follow_the_log_level():
    graph = model("(float[n] x) => (double[n] y) { y = Neg(x) }")
    with pytest.warns(pliant.CompileWarning, match="declared as f64") as caught:
        ort.InferenceSession(graph)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        ort.InferenceSession(graph, ort.SessionOptions(log_severity_level=3))


def test_terminate_holds_until_it_is_cleared():
    def scenario(engine, *settings):
        options = engine.RunOptions()
        for setting in settings:
            options.terminate = setting
        return engine.InferenceSession(ADD).run(None, FEED, options)

    assert "terminate flag" in fail_alike(lambda engine: scenario(engine, True))
    agree(lambda engine: scenario(engine, True, False))


def test_terminate_ends_every_run_that_has_those_options_and_no_other():
    session, shared, other = ort.InferenceSession(ENDLESS), ort.RunOptions(), ort.RunOptions()
    feed, ended = {"count": np.array(2**62), "x": X[0]}, queue.Queue()
    for options in shared, shared, other:
        session.run_async(None, feed, lambda *outcome: ended.put(outcome), options, options)
    try:
        threading.Timer(0.3, setattr, (shared, "terminate", True)).start()
        with pytest.raises(errors.Fail, match="terminate flag"):
            session.run(None, feed, shared)
        for results, options, error in (ended.get(timeout=60) for _ in range(2)):
            assert (results, options, "terminate flag" in error) == ([], shared, True)
        time.sleep(0.1)
        assert ended.empty()
    finally:
        other.terminate = True
    assert ended.get(timeout=60)[1] is other
    np.testing.assert_allclose(
        session.run(None, feed | {"count": np.array(1)}), [np.cos(X[0])], 1e-6
    )


def test_run_async():
    def scenario(engine):
        options, ended = engine.SessionOptions(), queue.Queue()
        options.intra_op_num_threads = 2
        session = engine.InferenceSession(ADD, options)
        session.run_async(["z"], FEED, lambda *outcome: ended.put(outcome), "mine")
        outcome = ended.get(timeout=60)
        # ONNX Runtime hangs if a session goes before its callback has returned.
        time.sleep(0.1)
        return outcome

    agree(scenario)


def test_ort_values():
    def scenario(engine):
        value, x = engine.OrtValue, X.copy()
        shared = value.ortvalue_from_numpy(x)
        shared.update_inplace(X + 1)
        blank = value.ortvalue_from_shape_and_type([3, 2], np.float32, "cpu", 0)
        blank.update_inplace(shared)
        by_code = value.ortvalue_from_shape_and_type([2], onnx.TensorProto.INT64)
        by_code.update_inplace(np.array([1, 2]))
        half = value.ortvalue_from_numpy_with_onnx_type(
            np.ones(2, np.uint16), onnx.TensorProto.BFLOAT16
        )
        results = engine.InferenceSession(ADD).run_with_ort_values(
            ["w", "z"], {"x": shared, "y": blank}
        )
        packed = value.from_dlpack(x)
        is_shared = [it.data_ptr() == x.ctypes.data for it in (shared, packed)]
        return (
            x,
            shared,
            blank,
            by_code,
            half.data_type(),
            results,
            packed,
            is_shared,
            np.asarray(blank),
        )

    agree(scenario)
    np.testing.assert_array_equal(np.from_dlpack(ort.OrtValue.ortvalue_from_numpy(X)), X)
    fail_alike(lambda engine: engine.OrtValue.ortvalue_from_numpy(X.copy()).update_inplace(X[0]))
    fail_alike(lambda engine: engine.OrtValue.ortvalue_from_numpy(X, "cuda"))


def test_a_binding_reads_and_writes_the_caller_s_memory_at_each_run():
    def scenario(engine):
        session, seen = engine.InferenceSession(ADD), []
        x, y, z = X.copy(), X.copy(), np.zeros_like(X)
        binding = session.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_cpu_input("y", y)
        binding.bind_output("w")
        binding.bind_output("z", "cpu", 0, onnx.TensorProto.FLOAT, z.shape, z.ctypes.data)
        for _ in range(2):
            binding.synchronize_inputs()
            session.run_with_iobinding(binding)
            binding.synchronize_outputs()
            seen += [z.copy(), plain(binding.get_outputs()), binding.copy_outputs_to_cpu()]
            x += 1
            y *= 2

        # A result goes back in as an input, and is written where it is read.
        carried = binding.get_outputs()[0]
        binding.clear_binding_outputs()
        binding.bind_ortvalue_input("y", carried)
        binding.bind_ortvalue_output("z", carried)
        session.run_with_iobinding(binding)
        return seen, carried

    agree(scenario)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda it, z: it.clear_binding_outputs(),
        lambda it, z: it.clear_binding_inputs(),
        lambda it, z: it.bind_output("q"),
        lambda it, z: it.bind_cpu_input("q", X),
        lambda it, z: it.bind_cpu_input("x", X.astype(float)),
        lambda it, z: it.bind_output("z", buffer_ptr=z),
        lambda it, z: it.bind_output("z", "cpu", 0, np.float32, [3, 2], 0),
        lambda it, z: it.bind_output("z", "cpu", 0, np.float32, [2, 2], z),
        lambda it, z: it.bind_output("z", "cpu", 0, np.int32, [3, 2], z),
    ],
)
def test_bad_bindings(misuse):
    z = np.zeros_like(X)

    def scenario(engine):
        session = engine.InferenceSession(ADD)
        binding = session.io_binding()
        binding.bind_cpu_input("x", X)
        binding.bind_cpu_input("y", X)
        binding.bind_output("w")
        misuse(binding, z.ctypes.data)
        session.run_with_iobinding(binding)

    fail_alike(scenario)
    assert not z.any()


def test_profiling_writes_a_trace():
    session = ort.InferenceSession(
        ADD, ort.SessionOptions(enable_profiling=True, profile_file_prefix="p")
    )
    for _ in range(2):
        np.testing.assert_array_equal(session.run(["z"], FEED), [2 * X])
    events = json.loads(Path(path := session.end_profiling()).read_text())
    assert path.startswith("p_")
    assert [it["name"] for it in events if it["cat"] == "Session"] == ["model_run"] * 2
    assert any("(Add)" in it["name"] for it in events if it["cat"] == "Node")


def python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


@pytest.mark.parametrize("switch", ["ort.install()", "sys.modules['onnxruntime'] = ort"])
def test_other_packages_get_it_and_never_load_onnx_runtime(switch):
    Path("m.onnx").write_bytes(ADD)
    done = python(f"""if True:
        import importlib.util, sys, pliant, pliant.onnxruntime as ort
        assert not importlib.util.find_spec("pliant.onnxruntime.backend")
        {switch}
        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
        from onnxruntime.quantization import QuantType
        assert importlib.util.find_spec("onnxruntime")
        assert onnxruntime.InferenceSession is pliant.onnxruntime.InferenceSession
        assert issubclass(NoSuchFile, pliant.Error)
        onnxruntime.InferenceSession("m.onnx")
        assert "onnxruntime" not in open("/proc/self/maps").read()
    """)
    assert done.returncode == 0, done.stderr


def test_a_start_does_not_wait_for_types_that_it_does_not_use():
    Path("m.onnx").write_bytes(ADD)
    done = python("""if True:
        import sys, pliant.onnxruntime as ort
        ort.InferenceSession("m.onnx").run(None, {"x": [[1, 2]], "y": [[3]]})
        print("ml_dtypes" in sys.modules)
    """)
    assert done.stdout == "False\n", done.stderr


def test_install_refuses_to_come_too_late():
    done = python("import onnxruntime, pliant.onnxruntime as ort; ort.install()")
    assert "before other imports" in done.stderr
