"""ONNX Runtime's exceptions. Here each is also a `pliant.Error`."""

import sys
from functools import cache

from pliant._errors import Error


class _Status(Error):
    #: ONNX Runtime's number and name for it, with which a message starts.
    status = "1 : FAIL"

    @classmethod
    def saying(cls, message: str) -> Exception:
        return _catchable(cls)(f"[ONNXRuntimeError] : {cls.status} : {message}")


def _catchable(ours: type[_Status]) -> type[_Status]:
    """A program that has changed only one import may still catch ONNX Runtime's own class."""
    original = sys.modules.get("onnxruntime.capi.onnxruntime_pybind11_state")
    theirs = getattr(original, ours.__name__, ours)
    return ours if theirs is ours else _both(ours, theirs)  # type: ignore[arg-type]


@cache
def _both(ours: type[_Status], theirs: type[Exception]) -> type[_Status]:
    return type(ours.__name__, (ours, theirs), {"__reduce__": lambda self: (ours, self.args)})


class Fail(_Status):
    pass


class InvalidArgument(_Status):
    status = "2 : INVALID_ARGUMENT"


class NoSuchFile(_Status):
    status = "3 : NO_SUCHFILE"


class InvalidProtobuf(_Status):
    status = "7 : INVALID_PROTOBUF"


class NotImplemented(_Status):
    status = "9 : NOT_IMPLEMENTED"


class InvalidGraph(_Status):
    status = "10 : INVALID_GRAPH"


class EPFail(_Status):
    status = "11 : EP_FAIL"


# Pliant raises none of the rest, but a program may name them.


class EngineError(_Status):
    pass


class ModelLoaded(_Status):
    pass


class NoModel(_Status):
    pass


class NotFound(_Status):
    pass


class RuntimeException(_Status):
    pass
