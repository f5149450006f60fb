"""Taking ONNX Runtime's name, for libraries that import it."""

import onnx
import onnxruntime

import plait
import plait.ort
from ort.sessions import ADD, WITHOUT_THE_REAL, parse, run_python
from support.graphs import normal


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
        assert "onnxruntime" not in open("/proc/self/maps").read()
    """)
    assert not stderr
    assert plait.ort.__version__ == onnxruntime.__version__


def test_installing_too_late_warns():
    stderr = run_python("""
        import onnxruntime as real, plait.ort
        plait.ort.install()
        from onnxruntime.capi._pybind_state import Fail
        assert Fail is plait.ort.capi.Fail and plait.ort._real.load() is real
    """)
    assert "call plait.ort.install() first" in stderr


def test_the_real_packages_tools_give_the_same_files(tmp_path):
    graph = parse("""g (float[N, 32] x) => (float[N, 16] y) {
        a = MatMul(x, w)  b = Identity(a)  y = Relu(b) }""")
    graph.graph.initializer.append(onnx.numpy_helper.from_array(normal(32, 16), "w"))
    del graph.opset_import[1]
    onnx.save(graph, tmp_path / "model.onnx")
    script = f"""
        import numpy as np, onnx, os
        from onnxruntime import quantization
        from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
        from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed
        from onnxruntime.transformers.float16 import convert_float_to_float16

        class Samples(quantization.CalibrationDataReader):
            rows = iter(np.eye(32, dtype="f4")[:, None])

            def get_next(self):
                return None if (x := next(self.rows, None)) is None else dict(x=x)

        os.chdir({str(tmp_path)!r})
        os.mkdir(side)
        prepared = side + "/prepared.onnx"
        quantization.quant_pre_process("model.onnx", prepared, skip_symbolic_shape=True)
        quantization.quantize_dynamic(prepared, side + "/dynamic.onnx")
        quantization.quantize_static(prepared, side + "/static.onnx", Samples())
        blocks = MatMulBnb4Quantizer(onnx.load(prepared), 1, 16)
        blocks.process()
        make_dim_param_fixed(blocks.model.model.graph, "N", 2)
        onnx.save(blocks.model.model, side + "/blocks.onnx")
        onnx.save(convert_float_to_float16(onnx.load(prepared)), side + "/half.onnx")
    """
    run_python("\n        side = 'real'" + script)
    run_python("\n        import plait.ort; plait.ort.install(); side = 'plait'" + script)
    prepared = onnx.load(tmp_path / "plait/prepared.onnx")
    assert "Identity" not in [node.op_type for node in prepared.graph.node]
    for name in ("prepared", "dynamic", "static", "blocks", "half"):
        ours, theirs = (onnx.load(tmp_path / side / f"{name}.onnx") for side in ("plait", "real"))
        assert ours.graph == theirs.graph, name


def test_without_the_real_package_there_are_no_tools():
    stderr = run_python(f"""{WITHOUT_THE_REAL}
        import importlib.util, plait.ort
        plait.ort.install()
        assert not importlib.util.find_spec("onnxruntime.quantization")
        assert not hasattr(plait.ort.capi, "quantize_matmul_bnb4")
        options = plait.ort.SessionOptions()
        options.optimized_model_filepath = "never.onnx"
        plait.ort.InferenceSession({ADD!r}, options)
    """)
    assert "optimized_model_filepath has no effect" in stderr
