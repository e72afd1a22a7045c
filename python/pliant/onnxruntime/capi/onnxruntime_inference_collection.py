"""What ONNX Runtime defines in Python."""

from pliant.onnxruntime._binding import IOBinding
from pliant.onnxruntime._session import InferenceSession
from pliant.onnxruntime._values import OrtValue

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]
