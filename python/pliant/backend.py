"""Pliant as an ONNX back end: see `onnx.backend.base`. The module itself can serve as one."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from pliant._compile import compile
from pliant._errors import CompileError
from pliant._module import Module

_COMPILE_KEYWORDS = tuple(inspect.signature(compile).parameters)[1:]


class BackendRep(base.BackendRep):
    """A compiled model."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._outputs = base.namedtupledict("Outputs", [port.name for port in module.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Take a list, a dict or a single tensor. The results are indexed by position or name."""
        several = isinstance(inputs, list | tuple | Mapping)
        return self._outputs(*self.module.run(inputs if several else [inputs]))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Compile `model`. Keywords of `pliant.compile` are passed on.

        Others are ignored, since ONNX's test runner passes its tolerances here.
        """
        if not cls.supports_device(device):
            raise CompileError(f"the device must be CPU, not {device!r}")
        keywords = {name: kwargs[name] for name in _COMPILE_KEYWORDS if name in kwargs}
        return BackendRep(compile(model, **keywords))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, on a tensor for each input that it names, at `opset_version`."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for name, x in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
