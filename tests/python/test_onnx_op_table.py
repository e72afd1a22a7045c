"""The op table against ONNX's list of operators."""

from pathlib import Path

import pytest

import pliant
from onnx_support import compile_text
from tools import onnx_schemas
from tools.onnx_op_page import OLDEST_OPSET, page, versions

ON_TEXT_OR_IMAGES = {
    "ImageDecoder",
    "RegexFullMatch",
    "StringConcat",
    "StringNormalizer",
    "StringSplit",
    "TfIdfVectorizer",
}


def test_the_page_is_up_to_date():
    assert (Path(__file__).parents[2] / "docs/onnx-ops.md").read_text() == page()


def test_the_schemas_are_up_to_date():
    path = Path(__file__).parents[2] / "compiler/import/onnx/Schemas.inc"
    assert path.read_text() == onnx_schemas.table()


@pytest.mark.parametrize("opset", sorted({max(v[0], OLDEST_OPSET) for v in versions().values()}))
def test_each_op_is_known_from_its_first_opset_on(opset):
    names = [name for name, known in versions().items() if known[0] <= opset]
    nodes = " ".join(f"y = {name}()" for name in [*names, "Zzz"])
    with pytest.raises(pliant.CompileError) as raised:
        compile_text(f"g () => (y) {{ {nodes} }}", opset)
    missing = [*sorted(ON_TEXT_OR_IMAGES.intersection(names)), "Zzz"]
    assert str(raised.value) == f"unsupported ops: {', '.join(f'{name} (1)' for name in missing)}"
