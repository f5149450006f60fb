"""ONNX Runtime's exceptions. Each is also the nearest of plait's own."""

from typing import ClassVar, Self

from plait import errors


class Status(errors.Error):
    code: ClassVar[str]

    @classmethod
    def saying(cls, message: object) -> Self:
        """Callers look for ONNX Runtime's prefix in the text."""
        return cls(f"[ONNXRuntimeError] : {cls.code} : {message}")


class Fail(Status):
    code = "1 : FAIL"


class InvalidArgument(Status, errors.InputError):
    code = "2 : INVALID_ARGUMENT"


class NoSuchFile(Status, errors.ModelError):
    code = "3 : NO_SUCHFILE"


class NoModel(Status):
    code = "4 : NO_MODEL"


class EngineError(Status):
    code = "5 : ENGINE_ERROR"


class RuntimeException(Status, errors.InternalError):
    code = "6 : RUNTIME_EXCEPTION"


class InvalidProtobuf(Status, errors.ModelError):
    code = "7 : INVALID_PROTOBUF"


class ModelLoaded(Status):
    code = "8 : MODEL_LOADED"


class NotImplemented(Status, errors.UnsupportedError):
    code = "9 : NOT_IMPLEMENTED"


class InvalidGraph(Status, errors.ModelError):
    code = "10 : INVALID_GRAPH"


class EPFail(Status, errors.DeviceError):
    code = "11 : EP_FAIL"


_COUNTERPARTS: dict[type[errors.Error], type[Status]] = {
    errors.InputError: InvalidArgument,
    errors.PartlyWrittenError: InvalidArgument,
    errors.ModelError: InvalidGraph,
    errors.UnsupportedError: NotImplemented,
    errors.DeviceError: EPFail,
    errors.InternalError: RuntimeException,
}


def translated(error: errors.Error) -> Status:
    return _COUNTERPARTS.get(type(error), Fail).saying(error)
