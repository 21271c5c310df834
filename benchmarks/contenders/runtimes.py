"""The inference runtimes. Both report usage over the network unless stopped before import."""

import os
import sys
from abc import ABC, abstractmethod

import numpy as np

from benchmarks.contenders import Step, onnx_models
from benchmarks.workloads import Workload


class Runtime(ABC):
    """A library that runs ONNX models, forward only."""

    def prepare(self, workload: Workload, mode: str) -> Step | None:
        """Give the call to time, with the model compiled and its weights packed."""
        graph = onnx_models.build(workload) if mode == "forward" else None
        return graph and self.compile(graph.serialize(), graph.feeds)

    @abstractmethod
    def compile(self, model: bytes, feeds: dict[str, np.ndarray]) -> Step:
        """Give the call that runs a model on its inputs."""

    def to_numpy(self, result: np.ndarray) -> np.ndarray:
        """Pass a result on: it is on the host already."""
        return result


class OnnxRuntime(Runtime):
    """ONNX Runtime's CPU provider, with every graph optimisation."""

    def __init__(self, gpu: bool, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        self.versions = {"ONNX Runtime": onnxruntime.__version__}
        self._session_type = onnxruntime.InferenceSession
        self._options = onnxruntime.SessionOptions()
        self._options.intra_op_num_threads = threads
        self._options.log_severity_level = 3

    def compile(self, model: bytes, feeds: dict[str, np.ndarray]) -> Step:
        """Give the call that runs a model on its inputs."""
        session = self._session_type(model, self._options, providers=["CPUExecutionProvider"])
        return lambda: session.run(None, feeds)


class OpenVino(Runtime):
    """OpenVINO's CPU plug-in in float32, tuned for latency."""

    def __init__(self, gpu: bool, threads: int) -> None:
        # Importing openvino sends an event through this package, or does without if it is absent.
        sys.modules["openvino_telemetry"] = None
        import openvino

        self.versions = {"OpenVINO": openvino.__version__.partition("-")[0]}
        self._core = openvino.Core()
        self._config = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
        }

    def prepare(self, workload: Workload, mode: str) -> Step | None:
        """Give the call to time. It samples no volumes, cannot wrap, and ignores antialiasing."""
        params = workload.params
        samples_volumes = (workload.op == "grid_sample" and len(workload.size) == 3) or (
            workload.is_attention and len(params["spatial_shapes"][0]) == 3
        )
        if samples_volumes or params.get("mode") == "circular" or params.get("antialias"):
            return None
        return super().prepare(workload, mode)

    def compile(self, model: bytes, feeds: dict[str, np.ndarray]) -> Step:
        """Give the call that runs a model on its inputs, copying neither them nor the result."""
        compiled = self._core.compile_model(self._core.read_model(model), "CPU", self._config)
        request = compiled.create_infer_request()
        return lambda: request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()
