"""A model over 2 GB, laid out as a Hugging Face cache has it. Its data is a sparse file."""

import numpy as np
import onnx
from onnx import TensorProto

import plait
from support.graphs import assert_results, build, normal

COLUMNS = 1024
ROWS = 2**31 // (4 * COLUMNS) + 3
TABLE_BYTES = 4 * ROWS * COLUMNS


def external(name, shape, offset):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape)
    tensor.data_location = TensorProto.EXTERNAL
    entries = {"location": "model.onnx_data", "offset": offset, "length": 4 * np.prod(shape)}
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def test_a_tensor_over_2_gb_and_an_offset_over_4_gb(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    ids, rows, gain = np.array([0, ROWS // 2, ROWS - 1]), normal(3, COLUMNS), normal(COLUMNS)
    gain_offset = 2**32 + 4096
    with (blobs / "data").open("wb") as file:
        for offset, values in [*zip(4 * COLUMNS * ids, rows, strict=True), (gain_offset, gain)]:
            file.seek(offset)
            file.write(values.tobytes())

    model = build("int64[n] ids", "rows = Gather(table, ids)  y = Mul(rows, gain)")
    model.graph.initializer.append(external("table", [ROWS, COLUMNS], 0))
    model.graph.initializer.append(external("gain", [COLUMNS], gain_offset))
    onnx.save(model, blobs / "model", format="protobuf")
    (snapshot / "model.onnx").symlink_to("../../blobs/model")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/data")

    program = plait.compile(snapshot / "model.onnx")
    assert TABLE_BYTES > 2**31
    assert_results(program, {"ids": ids}, rows * gain)
    assert_results(program, {"ids": np.array([-1, -2])}, [rows[-1] * gain, np.zeros(COLUMNS)])
