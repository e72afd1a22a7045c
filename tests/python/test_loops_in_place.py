"""A loop that changes part of a tensor does not copy the rest, in any format.

A trip that copies holds two buffers at once, which a limit on memory does not allow.
"""

import numpy as np
import onnx
import pytest

import pliant
from mlir_text import expand, floats
from onnx_support import assert_same, i64, parse

#: Only the first rows are returned.
ROWS, WIDTH, KEPT = 8192, 64, 16
CONSTANTS = {"two": 2, "zero": [0], "kept": [KEPT], "one_by_one": [1, 1]}


def onnx_loop(body, rank=2, ending="Slice(last, zero, kept)"):
    """`body` goes from `old` to `new`, and may use the trip `i`, whether it is `odd`, and `x`."""
    shape = ", ".join("abc"[:rank])
    proto = parse(f"""f (float[{shape}] x, int64 trips) => (float[{shape}] y) {{
        last = Loop(trips, "", x) <body = body (int64 i, bool go, float[{shape}] old)
                => (bool again, float[{shape}] new) {{
            again = Identity(go)
            half = Div(i, two)
            parity = Mod(i, two)
            odd = Cast<to = 9>(parity)
            place = Reshape(i, one_by_one)
            {body} }}>
        y = {ending} }}""")
    for name, value in CONSTANTS.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(i64(value), name))
    return proto


def onnx_if(then, result="new"):
    return f"""{result} = If(odd) <then_branch = yes () => (float[] changed) {{ {then} }},
        else_branch = no () => (float[] same) {{ same = Identity(old) }}>"""


ONNX_ROW = "row = Gather(old, half) rows = Unsqueeze(row, zero)"


def stablehlo_loop(body):
    return expand(f"""func.func @f(%x: <?x64xf32>, %trips: <i64>) -> <16x64xf32> {{
      %0 = stablehlo.constant dense<0> : <i64>
      %1 = stablehlo.constant dense<1> : <i64>
      %2 = stablehlo.constant dense<2> : <i64>
      %r:2 = stablehlo.while(%i = %0, %old = %x) : <i64>, <?x64xf32> cond {{
        %more = stablehlo.compare LT, %i, %trips : (<i64>, <i64>) -> <i1>
        stablehlo.return %more : <i1>
      }} do {{
        %half = stablehlo.divide %i, %2 : <i64>
        %parity = stablehlo.remainder %i, %2 : <i64>
        %odd = stablehlo.convert %parity : (<i64>) -> <i1>
        %row = stablehlo.dynamic_slice %old, %half, %0, sizes = [1, 64]
            : (<?x64xf32>, <i64>, <i64>) -> <1x64xf32>
        {body}
        %next = stablehlo.add %i, %1 : <i64>
        stablehlo.return %next, %new : <i64>, <?x64xf32>
      }}
      %y = stablehlo.dynamic_slice %r#1, %0, %0, sizes = [16, 64]
          : (<?x64xf32>, <i64>, <i64>) -> <16x64xf32>
      return %y : <16x64xf32> }}""")


STABLEHLO_WRITE = """stablehlo.dynamic_update_slice %old, %row, %i, %0
    : (<?x64xf32>, <1x64xf32>, <i64>, <i64>) -> <?x64xf32>"""


def linalg_loop(body):
    return expand(f"""func.func @f(%x: <?x64xf32>, %trips: index) -> <16x64xf32> {{
      %0 = arith.constant 0 : index
      %1 = arith.constant 1 : index
      %2 = arith.constant 2 : index
      %r = scf.for %i = %0 to %trips step %1 iter_args(%old = %x) -> <?x64xf32> {{
        %half = arith.divui %i, %2 : index
        %odd = arith.index_cast %i : index to i1
        %row = tensor.extract_slice %old[%half, 0] [1, 64] [1, 1] : <?x64xf32> to <64xf32>
        {body}
        scf.yield %new : <?x64xf32>
      }}
      %y = tensor.extract_slice %r[0, 0] [16, 64] [1, 1] : <?x64xf32> to <16x64xf32>
      return %y : <16x64xf32> }}""")


LINALG_WRITE = "tensor.insert_slice %row into %old[%i, 0] [1, 64] [1, 1] : <64xf32> into <?x64xf32>"


def torch_loop(body):
    text = f"""func.func @f(%x: !torch.vtensor<[?,?],f32>, %trips: $I) -> $V {{
      %true = torch.constant.bool true
      %false = torch.constant.bool false
      %0 = torch.constant.int 0
      %1 = torch.constant.int 1
      %2 = torch.constant.int 2
      %start = torch.tensor_static_info_cast %x : !torch.vtensor<[?,?],f32> to $V
      %r = torch.prim.Loop %trips, %true, init(%start) {{
      ^bb0(%i: $I, %old: $V):
        %half = torch.aten.floordiv.int %i, %2 : $I, $I -> $I
        %row = torch.aten.select.int %old, %0, %half : $V, $I, $I -> $V
        {body}
        torch.prim.Loop.condition %true, iter(%new : $V)
      }} : ($I, !torch.bool, $V) -> $V
      %kept = torch.constant.int 16
      %y = torch.aten.slice.Tensor %r, %0, %0, %kept, %1 : $V, $I, $I, $I, $I -> $V
      return %y : $V }}"""
    return text.replace("$V", "!torch.vtensor").replace("$I", "!torch.int")


def copy_row(x, i):
    x[i] = x[i // 2]


def copy_row_if_odd(x, i):
    if i % 2:
        copy_row(x, i)


def swap_rows(x, i):
    x[[i, i // 2]] = x[[i // 2, i]]


UPDATES = {
    "onnx": (onnx_loop(f"{ONNX_ROW} new = ScatterND(old, place, rows)"), copy_row),
    "onnx, in a branch": (
        onnx_loop(onnx_if(f"{ONNX_ROW} changed = ScatterND(old, place, rows)")),
        copy_row_if_odd,
    ),
    "onnx, read after the write": (
        onnx_loop(f"""{ONNX_ROW} first = ScatterND(old, place, rows)
            other = Gather(old, i) others = Unsqueeze(other, zero)
            back = Reshape(half, one_by_one) new = ScatterND(first, back, others)"""),
        swap_rows,
    ),
    "stablehlo": (stablehlo_loop(f"%new = {STABLEHLO_WRITE}"), copy_row),
    "stablehlo, in a branch": (
        stablehlo_loop(f"""%new = "stablehlo.if"(%odd) ({{
            %changed = {STABLEHLO_WRITE}
            stablehlo.return %changed : <?x64xf32>
          }}, {{ stablehlo.return %old : <?x64xf32> }}) : (<i1>) -> <?x64xf32>"""),
        copy_row_if_odd,
    ),
    "linalg": (linalg_loop(f"%new = {LINALG_WRITE}"), copy_row),
    "linalg, in a branch": (
        linalg_loop(f"""%new = scf.if %odd -> <?x64xf32> {{
            %changed = {LINALG_WRITE}
            scf.yield %changed : <?x64xf32>
          }} else {{ scf.yield %old : <?x64xf32> }}"""),
        copy_row_if_odd,
    ),
    "torch, slice_scatter": (
        torch_loop("""%rows = torch.aten.unsqueeze %row, %0 : $V, $I -> $V
          %end = torch.aten.add.int %i, %1 : $I, $I -> $I
          %new = torch.aten.slice_scatter %old, %rows, %0, %i, %end, %1
              : $V, $V, $I, $I, $I, $I -> $V"""),
        copy_row,
    ),
    "torch, select_scatter": (
        torch_loop("%new = torch.aten.select_scatter %old, %row, %0, %i : $V, $V, $I, $I -> $V"),
        copy_row,
    ),
    "torch, through a view": (
        torch_loop("""%all = torch.copy.to_tensor %old : !torch.tensor
          %view = torch.aten.select.int %all, %0, %i : !torch.tensor, $I, $I -> !torch.tensor
          %same = torch.aten.copy_ %view, %row, %false
              : !torch.tensor, $V, !torch.bool -> !torch.tensor
          %new = torch.copy.to_vtensor %all : $V"""),
        copy_row,
    ),
}


@pytest.mark.parametrize("name", UPDATES)
def test_an_update_needs_one_buffer(name):
    source, step = UPDATES[name]
    x = floats(ROWS, WIDTH)
    module = pliant.compile(source, threads=1, memory_limit=x.nbytes * 3 // 2)
    wanted = x.copy()
    for i in range(9):
        step(wanted, i)
    assert_same(module(x, 9), wanted[:KEPT])


def appending(axis):
    return f"""position = Cast<to = 1>(i) token = Add(x, position)
        {{}} = Concat<axis = {axis}>(old, token)"""


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("how", ["once", "twice", "in a branch"])
def test_appending_along_any_axis_copies_seldom(axis, how):
    body, positions = {
        "once": (appending(axis).format("new"), lambda trips: range(trips)),
        "twice": (
            appending(axis).format("longer") + f" new = Concat<axis = {axis}>(longer, x)",
            lambda trips: [p for i in range(trips) for p in (i, 0)],
        ),
        "in a branch": (
            onnx_if(appending(axis).format("changed")),
            lambda trips: range(1, trips, 2),
        ),
    }[how]
    module = pliant.compile(onnx_loop(body, rank=3, ending="Identity(last)"))
    for x, trips in (floats(2, 3, 4), 0), (floats(2, 1, 0), 5), (floats(2, 3, 4), 200):
        parts = [x + np.float32(position) for position in [0, *positions(trips)]]
        assert_same(module(x, trips), np.concatenate(parts, axis))
    # A launch reports the size of its operands, which changes only when the capacity does.
    if axis > 0:
        assert len({launch.bytes for launch in module.profile(x, trips)}) < 40
