"""usage: on_onnxruntime.py fp32|bf16|int8 TRAINED_FOLDER OUT_FOLDER"""

import sys
from pathlib import Path

import ml_dtypes
import onnx
import onnxruntime
from evaluation import evaluate
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic


def to_bfloat16(graph):
    """Keeps the weights and each layer's output in bf16. The products stay in fp32, as no CPU kernel has bf16."""
    nodes = []
    for weights in graph.initializer:
        name, values = weights.name, numpy_helper.to_array(weights)
        weights.CopyFrom(numpy_helper.from_array(values.astype(ml_dtypes.bfloat16), f"{name}.bf16"))
        nodes.append(helper.make_node("Cast", [weights.name], [name], to=TensorProto.FLOAT))
    for node in graph.node:
        name = node.output[0]
        node.output[0] = f"{name}.fp32"
        nodes.append(node)
        nodes.append(helper.make_node("Cast", [f"{name}.fp32"], [f"{name}.bf16"], to=TensorProto.BFLOAT16))
        nodes.append(helper.make_node("Cast", [f"{name}.bf16"], [name], to=TensorProto.FLOAT))
    graph.ClearField("node")
    graph.node.extend(nodes)


precision, trained, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
model, model_file = onnx.load(trained / "model.onnx"), out / "model.onnx"
if precision == "bf16":
    to_bfloat16(model.graph)
if precision == "int8":
    # With all eight bits, sums can overflow on processors without VNNI.
    quantize_dynamic(model, model_file, weight_type=QuantType.QInt8, reduce_range=True)
else:
    onnx.save(model, model_file)

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(model_file, options, providers=["CPUExecutionProvider"])
evaluate(lambda points: session.run(None, {"points": points})[0], model_file, trained, out)
