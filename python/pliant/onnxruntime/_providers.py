"""Execution providers, which stand for Pliant's targets."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from pliant.onnxruntime._errors import EPFail

CPU = "CPUExecutionProvider"
#: None is for a provider that runs no standard operator. Newer GPUs run the PTX for sm_80 too.
_TARGETS = {
    "CUDAExecutionProvider": "sm_80",
    "MIGraphXExecutionProvider": "gfx1100",
    "ROCMExecutionProvider": "gfx1100",
    "AzureExecutionProvider": None,
    CPU: "host",
}
#: With these, the caller orders our work with its own, or has us read memory that it has not bound.
_REFUSED_OPTIONS = ("user_compute_stream",)

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]] | None
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]] | None


class Choice(NamedTuple):
    options: dict[str, dict[str, str]]
    """For each provider, in the order of preference."""
    provider: str
    target: str
    device: int


def get_all_providers() -> list[str]:
    return list(_TARGETS)


def get_available_providers() -> list[str]:
    """A GPU is used only by a session that names its provider."""
    return [CPU]


def get_device() -> str:
    return "CPU"


def _paired(providers: Providers, options: ProviderOptions) -> list[tuple[str, Mapping[Any, Any]]]:
    if providers is None:
        return []
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise ValueError("'providers' must be a list of names, or of (name, options) tuples")
    if options is not None and (
        not isinstance(options, Sequence) or len(options) != len(providers)
    ):
        raise ValueError("'provider_options' must have one dict for each of 'providers'")
    pairs: list[Any] = (
        [(it, {}) if isinstance(it, str) else it for it in providers]
        if options is None
        else list(zip(providers, options, strict=True))
    )
    for pair in pairs:
        match pair:
            case (str(), Mapping()):
                pass
            case _:
                raise ValueError(f"a provider is a name with a dict of options, not {pair!r}")
    return pairs


def choose(providers: Providers, provider_options: ProviderOptions) -> Choice:
    """The first provider runs the model. None is skipped for the next, however the list goes on."""
    options: dict[str, dict[str, str]] = {}
    for name, given in [*_paired(providers, provider_options), (CPU, {})]:
        if name not in _TARGETS:
            raise EPFail.saying(
                f"Pliant has no {name}, and uses no other in its place; pass {[CPU]}"
            )
        options.setdefault(name, {str(key): str(value) for key, value in given.items()})
    provider, target = next((name, target) for name in options if (target := _TARGETS[name]))
    for key in _REFUSED_OPTIONS:
        if key in options[provider]:
            raise EPFail.saying(f"{provider}: the option '{key}' is not supported")
    return Choice(options, provider, target, int(options[provider].get("device_id", 0)))
