"""The package's exceptions. The extension looks them up here by name."""


class Error(Exception):
    """The base of every exception that Pliant raises."""


class CompileError(Error):
    """A model is invalid, or needs something that Pliant lacks."""


class LoadError(Error):
    """A module cannot be read, is damaged, or needs another machine."""


class RunError(Error):
    """A call failed. The module is still usable."""


class Stopped(RunError):
    """A call was ended from another thread."""


class SaveError(Error, OSError):
    """Saving a module would overwrite a file that it was compiled from."""


class CompileWarning(UserWarning):
    """The compiler accepted a model, but has something to say about it."""
