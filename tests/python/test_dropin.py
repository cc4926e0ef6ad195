"""python -m junco.dropin runs programs that were written for LiteRT."""

import subprocess
import sys

import pytest

from support import EXAMPLE

PROGRAM = """
import multiprocessing, sys
import tflite_runtime.interpreter as tflite
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert import schema_py_generated

def work(path):
    interpreter = tflite.Interpreter(model_path=path)
    interpreter.allocate_tensors()
    interpreter.invoke()
    print(Interpreter.__module__, interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).shape)

if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=work, args=sys.argv[1:2])
    child.start()
    child.join()
    print(sys.argv[2:], schema_py_generated.BuiltinOperator.CONV_2D)
    sys.exit(7)
"""


def dropin(*arguments, folder):
    command = [sys.executable, "-m", "junco.dropin", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_a_program_and_its_children_get_junco_whether_or_not_the_package_is_installed(tmp_path, program):
    (tmp_path / "program.py").write_text(PROGRAM)
    result = dropin(*program, EXAMPLE, "--help", folder=tmp_path)
    assert (result.returncode, result.stderr) == (7, "")
    assert result.stdout.splitlines() == ["junco.interpreter (1, 4)", "['--help'] 3"]


def test_no_program_is_wrong_usage(tmp_path):
    result = dropin(folder=tmp_path)
    assert result.returncode == 2
    assert result.stderr.startswith("usage:")
