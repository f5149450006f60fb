"""The exceptions that plait raises."""


class Error(Exception):
    """The base of them all. A message names the place, what was found and what would be right."""


class ModelError(Error):
    """The file is not a valid model."""


class UnsupportedError(Error):
    """The model or the target is valid, but plait cannot compile it."""


class InputError(Error):
    """An input or an option does not suit the model. The program stays usable."""


class PartlyWrittenError(InputError):
    """An input was found bad after a run had begun to write to the arrays given as `out`."""


class DeviceError(Error):
    """The device is missing, lacks a feature or ran out of memory."""


class InternalError(Error):
    """A bug in plait."""


class SimulatedWarning(UserWarning):
    """A program ran in a simulator, and not on the hardware that it is for."""
