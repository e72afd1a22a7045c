"""The names of a module's state."""

#: The keys and values of the tokens so far, and those of the encoder's states.
PAST, CROSS = "past", "cross"


def cache_names(kind: str, layer: int) -> tuple[str, str]:
    return f"{kind}_key_{layer}", f"{kind}_value_{layer}"


def layer_of(name: str) -> int:
    return int(name.rpartition("_")[2])
