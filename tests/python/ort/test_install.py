"""Taking ONNX Runtime's name, for libraries that import it."""

import onnxruntime

import plait
import plait.ort
from ort.sessions import run_python


def test_install_takes_the_name_and_those_of_the_private_modules():
    stderr = run_python("""
        import importlib.util, plait
        plait.ort.install()
        plait.ort.install()
        import onnxruntime.capi._pybind_state as state
        import onnxruntime
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        assert onnxruntime is plait.ort and InferenceSession is plait.ort.InferenceSession
        assert state.InvalidArgument is InvalidArgument and state.get_device() in ("CPU", "GPU")
        assert importlib.util.find_spec("onnxruntime")
        assert not importlib.util.find_spec("onnxruntime.quantization")
        assert "onnxruntime" not in open("/proc/self/maps").read()
    """)
    assert not stderr
    assert plait.ort.__version__ == onnxruntime.__version__


def test_installing_too_late_warns():
    stderr = run_python("""
        import onnxruntime, plait.ort
        plait.ort.install()
        from onnxruntime.capi._pybind_state import Fail
        assert Fail is plait.ort.capi.Fail
    """)
    assert "call plait.ort.install() first" in stderr
