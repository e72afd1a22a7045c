"""torchao's operators and quantized models, against eager PyTorch."""

import pytest
import torch
import torchao.quantization as ao
from torch import nn
from torch.export import Dim
from torchao.prototype.quantization.int4.inference_workflow import PrototypeInt4WeightOnlyConfig

import pliant
from torch_support import agree, dynamic, fresh_state  # noqa: F401

affine = torch.ops.torchao


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_affine_blocks(dtype):
    def round_trips(x):
        results = []
        for mapping, block, target, keep in [
            ("ASYMMETRIC", [1, 1, 4], torch.int8, True),
            ("ASYMMETRIC", [1, 3, 8], torch.uint4, False),
            ("SYMMETRIC", list(x.shape), torch.int8, False),
            ("SYMMETRIC", [x.shape[0], 2, 1], torch.uint8, True),
            ("SYMMETRIC_NO_CLIPPING_ERR", [1, 1, 8], torch.int8, False),
        ]:
            chosen = affine.choose_qparams_affine(x, mapping, block, target, keepdim=keep)
            q = affine.quantize_affine(x, block, *chosen, target)
            back = affine.dequantize_affine(q, block, *chosen, target, output_dtype=dtype)
            results += [*chosen, q, back]
        return results

    module = dynamic(round_trips, torch.randn(4, 6, 8, dtype=dtype))
    for batch in 2, 50:
        agree(module, round_trips, torch.randn(batch, 6, 8, dtype=dtype), rtol=0, atol=0)


QUIETLY = {"set_inductor_config": False}
CONFIGS = {
    "int8": ao.Int8WeightOnlyConfig(**QUIETLY),
    "int8 groups": ao.Int8WeightOnlyConfig(granularity=ao.PerGroup(32), **QUIETLY),
    "int8 dynamic": ao.Int8DynamicActivationInt8WeightConfig(**QUIETLY),
    "int4 packed": PrototypeInt4WeightOnlyConfig(group_size=32, **QUIETLY),
    "intx": ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32), ao.MappingType.ASYMMETRIC),
    "intx dynamic": ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(32)),
}


def quantized_layer(config):
    net = nn.Sequential(nn.Linear(64, 48), nn.ReLU()).eval()
    ao.quantize_(net, CONFIGS[config])
    return net


@pytest.mark.parametrize("config", CONFIGS)
def test_an_exported_torchao_model(config):
    net = quantized_layer(config)
    sizes = [{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}]
    module = pliant.compile(
        torch.export.export(net, (torch.randn(2, 3, 64),), dynamic_shapes=sizes)
    )
    with torch.no_grad():
        for shape in (1, 1), (3, 17):
            agree(module, net, torch.randn(*shape, 64))


@pytest.mark.parametrize("freezing", [False, True])
@pytest.mark.parametrize("config", ["int8", "int4 packed", "intx dynamic"])
def test_a_torchao_model_under_torch_compile(config, freezing):
    net = quantized_layer(config)
    fast = torch.compile(net, backend="pliant", dynamic=True, options={"freezing": freezing})
    with torch.no_grad():
        for rows in 5, 17:
            agree(fast, net, torch.randn(rows, 64))
