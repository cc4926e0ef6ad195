"""Edge TPU models on the test double of libedgetpu. None of this has met an Edge TPU."""

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import junco
from edgetpu_double import SOURCES
from support import noise, run


def feeds_for(model):
    random = np.random.default_rng(0)
    return [noise(random, info.dtype, info.shape) for info in model.inputs]


@pytest.mark.parametrize(("compiled", "source"), SOURCES.items())
def test_litert_accepts_the_double(corpus, edgetpu, compiled, source):
    model = junco.Model(corpus / "tflite" / f"{source}.tflite")
    feeds = feeds_for(model)
    hosted = litert.Interpreter(
        str(corpus / "special" / f"{compiled}.tflite"), experimental_delegates=[litert.load_delegate(edgetpu.library)]
    )
    np.testing.assert_equal(run(hosted, feeds), junco.Engine(model).run(feeds))
