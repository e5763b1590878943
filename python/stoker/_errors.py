"""The exceptions that this package raises."""


class Error(RuntimeError):
    """A command has failed. The message is Stoker's own."""


class InputError(Error, ValueError):
    """A recipe, an argument or a file is invalid."""


class ExportError(InputError):
    """`torch.export` cannot capture a module or its loss."""
