"""An ONNX file inside the graph that is traced around it."""

from typing import Any

import torch
from torch import Tensor

from ouda_core.networks.function.onnx import OnnxFile

_DOMAIN = "ouda"


def stand_in(file: OnnxFile, pictures: Tensor, width: int) -> Tensor:
    """While tracing, one node for the whole file. One that takes single pictures gets batches of one."""
    given = file.runner.traced(pictures)
    return torch.onnx.ops.symbolic(
        f"{_DOMAIN}::File",
        [given[:, None] if file.runner.size else given],
        dtype=torch.float32,
        shape=[pictures.shape[0], width],
        version=1,
    )


def splice(traced: Any, file: OnnxFile, output: str) -> None:
    """Put the file's own nodes where its stand-ins are. Both come to the newer of their opsets."""
    from onnx import TensorProto, compose, helper, load_from_string, version_converter

    models = [traced, load_from_string(file.content)]
    versions = [next(each.version for each in model.opset_import if not each.domain) for model in models]
    for model, version in zip(models, versions, strict=True):
        if version < max(versions):
            model.CopyFrom(version_converter.convert_version(model, max(versions)))
    inner, nodes = models[1], []
    for number, node in enumerate(traced.graph.node):
        if node.domain != _DOMAIN:
            nodes.append(node)
            continue
        graph = compose.add_prefix_graph(inner.graph, prefix := f"file{number}/")
        traced.graph.initializer.extend(graph.initializer)
        first, last, rows = prefix + file.runner.name, prefix + output, f"{prefix}/rows"
        if file.runner.size:
            ends = {each.name: each for each in (*graph.input, *graph.output)}
            body = helper.make_graph(graph.node, prefix, [ends[first]], [ends[last]])
            last = f"{prefix}/all"
            nodes.append(helper.make_node("Scan", node.input, [last], body=body, num_scan_inputs=1))
        else:
            nodes += [helper.make_node("Identity", node.input, [first]), *graph.node]
        nodes += [
            helper.make_node("Flatten", [last], [rows]),
            helper.make_node("Cast", [rows], node.output, to=TensorProto.FLOAT),
        ]
    opsets = {each.domain: each.version for model in models for each in model.opset_import}
    del traced.graph.node[:], traced.opset_import[:], opsets[_DOMAIN]
    traced.graph.node.extend(nodes)
    traced.functions.extend(inner.functions)
    traced.opset_import.extend(helper.make_opsetid(*each) for each in opsets.items())
