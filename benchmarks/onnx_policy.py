"""The main agent's policy network in ONNX Runtime, on one thread, for `benchmarks.export`.

The graph uses ONNX's fused operators. Unlike the exported C, it neither validates and normalises
the observation nor selects an action.
"""

from collections.abc import Callable

import jax
import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from verve_py.agent.networks import GROUP_SIZE, RBF_GAIN, RBF_SHARPNESS
from verve_py.agent.parameters import ParameterLayout


def build_policy_loop(layout: ParameterLayout, call_count: int) -> Callable[[], None]:
    """Return a function that runs `layout.network` with random weights `call_count` times."""
    rng, width = np.random.default_rng(0), layout.network.width
    layers = jax.tree.map(lambda leaf: np.float32(rng.normal(0, 0.1, leaf.shape)), layout.layers)
    inputs = np.float32(rng.normal(size=(1, len(layers["hidden"]["kernel"]))))
    expected = np.asarray(layout.network.apply({"params": layers}, inputs)[1])
    constants = {
        "w1": layers["hidden"]["kernel"],
        "b1": layers["hidden"]["bias"],
        "w2": layers["scores"]["kernel"],
        "b2": layers["scores"]["bias"],
        "w3": RBF_GAIN * layers["advantages"]["kernel"][:, : expected.size],
        "b3": layers["advantages"]["bias"][: expected.size],
        "ones": np.ones(width, np.float32),
        "sharpness": np.full(width, RBF_SHARPNESS, np.float32),
        "group_shape": np.array([width // GROUP_SIZE, GROUP_SIZE]),
        "row_shape": np.array([1, width]),
    }
    # With each group's members adjacent, the softmax needs no transposition.
    order = np.arange(width).reshape(GROUP_SIZE, -1).T.ravel()
    for name, axis in [("w2", 1), ("b2", 0), ("w3", 0)]:
        constants[name] = constants[name].take(order, axis)
    nodes = [
        helper.make_node("Gemm", ["input", "w1", "b1"], ["linear"]),
        helper.make_node("LayerNormalization", ["linear", "ones"], ["standard"], epsilon=1e-6),
        helper.make_node("Relu", ["standard"], ["hidden"]),
        helper.make_node("Gemm", ["hidden", "w2", "b2"], ["scores"]),
        helper.make_node("LayerNormalization", ["scores", "sharpness"], ["logits"], epsilon=1e-6),
        helper.make_node("Reshape", ["logits", "group_shape"], ["groups"]),
        helper.make_node("Softmax", ["groups"], ["activations"]),
        helper.make_node("Reshape", ["activations", "row_shape"], ["features"]),
        helper.make_node("Gemm", ["features", "w3", "b3"], ["output"]),
    ]
    return _build_loop(nodes, constants, inputs, expected, call_count)


def build_empty_loop(call_count: int) -> Callable[[], None]:
    """Return the same loop over a graph that copies one number, which measures call overhead."""
    nodes, inputs = [helper.make_node("Identity", ["input"], ["output"])], np.ones(1, np.float32)
    return _build_loop(nodes, {}, inputs, inputs, call_count)


def _build_loop(nodes, constants, inputs, expected, call_count) -> Callable[[], None]:
    graph = helper.make_graph(
        nodes,
        "policy",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, inputs.shape)],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, expected.shape)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    binding.bind_cpu_input("input", inputs)
    binding.bind_ortvalue_output(
        "output", onnxruntime.OrtValue.ortvalue_from_numpy(output := np.zeros_like(expected))
    )

    def run_loop() -> None:
        for _ in range(call_count):
            session.run_with_iobinding(binding)
        np.testing.assert_allclose(output, expected, atol=1e-4)

    run_loop()
    return run_loop
