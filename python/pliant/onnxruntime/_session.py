"""InferenceSession."""

import os
import re
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pliant._errors import Error, RunError, Stopped
from pliant.onnxruntime import _loading, _providers
from pliant.onnxruntime._binding import IOBinding
from pliant.onnxruntime._errors import Fail, InvalidArgument
from pliant.onnxruntime._interface import Interface, ModelMetadata, NodeArg, require_fitting
from pliant.onnxruntime._options import RunOptions, SessionOptions
from pliant.onnxruntime._profile import Profile
from pliant.onnxruntime._providers import ProviderOptions, Providers
from pliant.onnxruntime._values import OrtValue

#: Where these operators reject their inputs, ONNX Runtime raises InvalidArgument, and not Fail.
_BLAMES_ARGUMENT = re.compile(r"\((Expand|Gather|GatherND|Gemm|ScatterElements|ScatterND)\): ")


class InferenceSession:
    """A compiled model. Any number of threads may run it at once.

    Args:
        path_or_bytes: An ONNX model, or a module that Pliant has saved.
        providers: The first decides where it runs. One that cannot be had is an error.
        kwargs: ONNX Runtime's switches for its optimizers and its fallback, which Pliant lacks.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(
                f"sess_options must be this package's SessionOptions, not {type(sess_options)}"
            )
        self._source = (
            path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        )
        # Optimum and others read these two.
        self._model_path = self._source if isinstance(self._source, str) else None
        self._model_bytes = self._source if isinstance(self._source, bytes) else None
        self._sess_options = options = sess_options or SessionOptions()
        options._require_supported()
        self._load(
            _providers.choose(
                providers or options._providers, provider_options if providers else None
            )
        )

        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self._profiling_start_time_ns = self._profile.start_ns if self._profile else 0
        self._write_profile = self._profile and weakref.finalize(self, self._profile.write)

    def _load(self, choice: _providers.Choice) -> None:
        module = _loading.load(self._source, self._sess_options, choice)
        self._interface = Interface(module, self._sess_options)
        self._function, self._choice = module._main(), choice
        self._outputs = {it.name: position for position, it in enumerate(self._interface.outputs)}

    def get_inputs(self) -> list[NodeArg]:
        return self._interface.inputs

    def get_outputs(self) -> list[NodeArg]:
        return self._interface.outputs

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._interface.defaults

    def get_modelmeta(self) -> ModelMetadata:
        return self._interface.metadata

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._choice.options)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._choice.options

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        """If that fails, the session stays as it was."""
        choice = _providers.choose(providers, provider_options)
        if (choice.target, choice.device) != (self._choice.target, self._choice.device):
            self._load(choice)
        self._choice = choice

    def enable_fallback(self) -> None:
        """Nothing ever falls back."""

    def disable_fallback(self) -> None:
        """Nothing ever falls back."""

    def end_profiling(self) -> str:
        """Write the trace, and return its path. Without profiling, that is empty."""
        self._profile = None
        return (self._write_profile and self._write_profile()) or ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_time_ns

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Return the named outputs, or all."""
        if isinstance(output_names, str):
            raise TypeError("output_names must be a list of names, or None")
        try:
            positions = [self._outputs[name] for name in output_names] if output_names else None
        except KeyError as error:
            raise InvalidArgument.saying(f"Invalid output name: {error.args[0]}") from None
        try:
            results = self._call(input_feed, run_options)
        except Stopped:
            raise Fail.saying("Exiting due to terminate flag being set to true.") from None
        except RunError as error:
            self._require_valid(input_feed)
            kind = (
                InvalidArgument
                if str(error).startswith("input ") or _BLAMES_ARGUMENT.search(str(error))
                else Fail
            )
            raise kind.saying(str(error)) from error
        for name, keys in self._interface.labels.items():
            rows = results[self._outputs[name]].tolist()
            results[self._outputs[name]] = [dict(zip(keys, row, strict=True)) for row in rows]
        return [results[position] for position in positions] if positions else results

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        results = InferenceSession.run(self, output_names, input_dict_ort_values, run_options)
        outputs = self._interface.outputs
        asked = [outputs[self._outputs[name]] for name in output_names] if output_names else outputs
        types = (re.sub(r"^optional\((.*)\)$", r"\1", output.type) for output in asked)
        return list(map(OrtValue, results, types))

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self:
            raise ValueError("an IOBinding serves only the session that made it")
        if not iobinding._outputs:
            raise RuntimeError("Error in execution: no output is bound")
        try:
            results = self.run_with_ort_values(
                list(iobinding._outputs), iobinding._inputs, run_options
            )
        except (Error, ValueError) as error:
            raise RuntimeError(f"Error in execution: {error}") from error
        iobinding._store(results)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Run on another thread, which then calls `callback(results, user_data, error)`."""
        self._require_complete(input_feed)
        names, feed = output_names and list(output_names), dict(input_feed)

        def work() -> None:
            try:
                results, failure = InferenceSession.run(self, names, feed, run_options), ""
            except Exception as error:
                results, failure = [], str(error)
            callback(results, user_data, failure)

        threading.Thread(target=work).start()

    def _call(self, feed: Mapping[str, Any], options: RunOptions | None) -> list[Any]:
        function, profile = self._function, self._profile
        plain = {
            name: it if type(it) is np.ndarray else self._plain(name, it)
            for name, it in feed.items()
        }
        for name, axis, size in self._interface.pinned:
            if np.shape(plain.get(name, 0))[axis : axis + 1] not in ((), (size,)):
                self._require_valid(plain)
        args, stop = function._bind((), plain), options._stop if options else None
        if not profile:
            return function._run(args, None, stop)
        start = time.time_ns()
        results, kernels = function._observe(args, None, stop)
        profile.add_run(start, kernels)
        return results

    def _plain(self, name: str, value: Any) -> Any:
        """A list of numbers is cast to the input's type, whatever that loses."""
        if isinstance(value, OrtValue):
            return value._value
        if isinstance(value, list):
            for port in self._function.inputs + self._function.defaults:
                if port.name == name and not port.is_sequence:
                    try:
                        return np.array(value, port.dtype)
                    except (TypeError, ValueError, OverflowError) as error:
                        raise RuntimeError(f"input '{name}' is no tensor: {error}") from error
        return value

    def _require_complete(self, feed: Mapping[str, Any]) -> None:
        required = (it.name for it in self._interface.inputs if not it.type.startswith("optional"))
        if missing := [name for name in required if name not in feed]:
            raise ValueError(
                f"Required inputs ({missing}) are missing from input feed ({list(feed)})."
            )

    def _require_valid(self, feed: Mapping[str, Any]) -> None:
        """Only a run that has failed pays for this, as the runtime checks the same."""
        self._require_complete(feed)
        known = {it.name: it for it in self._interface.inputs + self._interface.defaults}
        for name, value in feed.items():
            if name not in known:
                raise InvalidArgument.saying(f"Invalid input name: {name}")
            require_fitting(known[name], self._plain(name, value))
