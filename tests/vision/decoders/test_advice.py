"""An error that refuses a model must give advice that works."""

import re
import subprocess

import numpy as np
import pytest

import junco
from corpus import MODELS
from planted import giving, run_command
from support import COMMAND

COMMANDS = ("classify", "detect", "segment", "pose", "embed", "depth")


class Raw(junco.VisionTask):
    def decode(self, transform):
        return [junco.dequantize(output) for output in self.engine.outputs]


def run_on_zeros(path, folder):
    inputs = []
    for position, tensor in enumerate(junco.Engine(path).inputs):
        np.save(folder / f"{position}.npy", tensor.numpy())
        inputs += ["--input", folder / f"{position}.npy"]
    run_command("run", path, *inputs)


def follow_advice(command, path, picture, folder, seen):
    """Does as each error says, until something works. `seen` holds the attempts that are known to lead there."""
    options, attempts = {}, []
    while (attempt := (command, *(word for pair in options.items() for word in pair))) not in seen:
        assert attempt not in attempts, "the advice goes in a circle"
        attempts.append(attempt)
        done = subprocess.run([COMMAND, command, path, picture, *attempt[1:]], capture_output=True, text=True)
        error = done.stderr
        if done.returncode == 0:
            break
        if found := re.search(r"for `(\w+)`, name '(.*?)'|use `(\w+)`(?: and name '(.*?)')?", error):
            assert len(attempts) == 1 or "--input" in options, f"a task that was advised refuses: {error}"
            command, output = found[1] or found[3], found[2] or found[4]
            options |= {"--outputs": output} if output else {}
        elif "--pixels 0..1" in error:
            options["--pixels"] = "0..1"
        elif found := re.search(r"has the inputs (\S+) .*option `input`", error):
            options["--input"] = found[1]
        else:
            assert "'junco run'" in error or "subclass" in error, f"no advice: {error}"
            if "'junco run'" in error:
                run_on_zeros(path, folder)
            if "subclass" in error:
                assert Raw(path, input=options.get("--input", ""), mean=0).run(picture)
            break
    seen.update(attempts)


@pytest.mark.parametrize("name", MODELS)
def test_advice_on_real_models_works(corpus, name, tmp_path):
    seen = set()
    for command in COMMANDS:
        follow_advice(command, corpus / "tflite" / f"{name}.tflite", corpus / "images" / "cat.bmp", tmp_path, seen)


def test_only_outputs_that_can_be_named_are_offered():
    scores = [[0.2, 0.8]]
    with pytest.raises(junco.Error, match="name 'head' or 'tail' with the option `outputs`"):
        junco.Classifier(giving(scores, scores, scores, names=["head", "head", "tail"]))
