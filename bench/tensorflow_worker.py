"""TensorFlow's side of saved_models.py.

usage: tensorflow_worker.py THREADS
"""

import sys
import time
from pathlib import Path

import tensorflow as tf  # type: ignore[import-untyped]
import workers
from peers import expected_inputs
from timing import time_burst


class Worker:
    def version(self) -> str:
        return str(tf.__version__)

    def load(self, path: str) -> None:
        self.model = tf.saved_model.load(path)
        self.serve = self.model.signatures["serving_default"]
        self.inputs = {name: tf.constant(values) for name, values in expected_inputs(Path(path)).items()}
        # The first run optimises the graph.
        self.serve(**self.inputs)

    def burst(self) -> float:
        return time_burst(lambda: self.serve(**self.inputs))

    def convert(self, path: str, output: str) -> float:
        """The seconds from the SavedModel's folder to the .tflite file."""
        start = time.perf_counter()
        Path(output).write_bytes(tf.lite.TFLiteConverter.from_saved_model(path).convert())
        return time.perf_counter() - start


def main() -> None:
    threads = int(sys.argv[1])
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    workers.serve(Worker())


if __name__ == "__main__":
    main()
