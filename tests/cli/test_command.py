"""The junco command that pip installs."""

import json
import os
import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import junco
from support import BUILD, COMMAND, EXAMPLE
from tflite_writer import Writer

PICTURE = np.asarray(Image.open(EXAMPLE.with_name("picture.png")))[None]


def command(*arguments, status=0):
    result = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    assert len(result.stderr.splitlines()) == (status != 0)
    return result.stderr or result.stdout


@pytest.fixture(autouse=True)
def in_a_folder_with_a_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("picture.npy", PICTURE)


def test_the_example_sees_a_triangle():
    folder = EXAMPLE.parent
    program = BUILD / "examples" / "classify"
    output = subprocess.check_output([program, EXAMPLE, folder / "labels.txt", folder / "picture.png"], text=True)
    scores = dict(line.split()[::-1] for line in output.splitlines())
    assert float(scores["triangle"]) > 0.9


def test_inspect():
    found = json.loads(command("inspect", EXAMPLE, "--json", "--shape", "image=2,50,60,3"))
    assert (found["format"], found["ops"]["CONV_2D"], found["unsupported_ops"]) == ("tflite", 3, [])
    assert [(t["name"], t["dtype"], t["shape"], t["quantization"]) for t in found["inputs"] + found["outputs"]] == [
        ("image", "uint8", [2, 50, 60, 3], {"scale": 1 / 64, "zero_point": 128}),
        ("scores", "float32", [2, 4], None),
    ]
    assert "# node 1 (CONV_2D)" in command("inspect", EXAMPLE, "--graph")


def test_inspect_shows_a_model_that_cannot_run():
    w = Writer()
    Path("odd.tflite").write_bytes(
        w.finish(w.op("Mystery", [w.input(np.float32, (4,), name=b"caf\xe9\n")], [w.tensor(np.float32)]))
    )
    assert json.loads(command("inspect", "odd.tflite", "--json"))["unsupported_ops"] == ["Mystery"]
    assert "unsupported ops: Mystery" in command("bench", "odd.tflite", status=1)


@pytest.mark.parametrize("argument", ["image=picture.npy", "picture.npy", "column_major.npy"])
def test_run_saves_what_the_library_gives(argument):
    np.save("column_major.npy", np.asfortranarray(PICTURE))
    command("run", EXAMPLE, "--input", argument, "--output", "out.npz", "--threads", 2)
    np.testing.assert_array_equal(np.load("out.npz")["scores"], junco.Engine(EXAMPLE).run([PICTURE])[0])


def test_run_prints_without_an_output_file():
    assert np.argmax(json.loads(command("run", EXAMPLE, "-i", "picture.npy", "--json"))["scores"]) == 2
    assert command("run", EXAMPLE, "-i", "picture.npy").startswith("scores  float32[1, 4]")


def test_run_with_several_inputs_and_awkward_names():
    w = Writer()
    a, b = w.input(np.int32, (), name="serving:0"), w.input(np.int32, (3,), name="b")
    outputs = [w.op(op, [a, b], [w.tensor(np.int32, name="head/größe")]) for op in ("ADD", "SUB")]
    Path("two.tflite").write_bytes(w.finish(*outputs))
    np.save("a.npy", np.int32(10))
    np.save("b.npy", np.arange(3, dtype=np.int32))
    command("run", "two.tflite", "--input", "b.npy", "serving:0=a.npy", "--output", "out.npz")
    assert {name: values.tolist() for name, values in np.load("out.npz").items()} == {
        "head/größe": [10, 11, 12],
        "head/größe_1": [10, 9, 8],
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-i", "floats.npy"], "holds float32[1, 48, 48, 3], but input 'image' takes uint8"),
        (["-i", "small.npy"], "--shape image=1,40,48,3"),
        (["-i", "cut.npy"], "cut.npy is truncated"),
        (["-i", "codes.npy"], "codes.npy holds a string that is not Unicode"),
        (["-i", "absent.npy"], "No such file"),
        (["-i", EXAMPLE], "not a .npy file"),
        (["-i", "photo=picture.npy"], "no input named 'photo'"),
        ([], "input 'image' is missing"),
        (["-i", "picture.npy", "--device", "abacus"], "no device 'abacus'"),
    ],
)
def test_a_failure_names_its_cause_and_keeps_the_old_output(arguments, cause):
    np.save("floats.npy", PICTURE.astype(np.float32))
    np.save("small.npy", PICTURE[:, :40])
    np.save("codes.npy", np.uint32([0x110000]).view("U1"))
    Path("cut.npy").write_bytes(Path("picture.npy").read_bytes()[:-1])
    Path("out.npz").write_text("earlier results")
    assert cause in command("run", EXAMPLE, *arguments, "-o", "out.npz", "--force", status=1)
    assert Path("out.npz").read_text() == "earlier results"


def test_an_output_that_cannot_or_must_not_be_written():
    assert "cannot write" in command("run", EXAMPLE, "-i", "picture.npy", "-o", "absent/out.npz", status=1)
    assert "is an input" in command("run", EXAMPLE, "-i", "picture.npy", "-o", "./picture.npy", status=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "command"),
        (["bench"], "MODEL"),
        (["bench", EXAMPLE, "--threads", 0], "--threads"),
        (["bench", EXAMPLE, "--shape", "image=1x3"], "--shape"),
    ],
)
def test_wrong_usage(arguments, cause):
    assert cause in command(*arguments, status=2)


def test_bench():
    found = json.loads(command("bench", EXAMPLE, "--json", "--profile", "--runs", 7, "--threads", 2))
    assert (found["device"], found["isa"], found["threads"], found["runs"]) == ("cpu", junco.available_isas()[-1], 2, 7)
    assert found["precision"] == "full"
    assert json.loads(command("bench", EXAMPLE, "--json", "--runs", 1, "--precision", "half"))["precision"] == "half"
    assert 0 < found["median_ms"] <= found["p99_ms"]
    assert min(found["load_ms"], found["arena_bytes"], found["placement"]["cpu"]) > 0
    assert sum(step["macs"] for step in found["steps"]) == 23**2 * 27 * 12 + 11**2 * 108 * 24 + 5**2 * 216 * 32 + 32 * 4
    assert "GMAC/s" in command("bench", EXAMPLE, "--profile", "--runs", 2)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates older x86 CPUs")
@pytest.mark.parametrize(("cpu", "isa"), [("qemu64", "portable"), ("SandyBridge", "portable"), ("Haswell", "avx2")])
def test_an_older_cpu_gets_the_kernels_that_it_can_run(cpu, isa):
    def emulated(*arguments):
        return json.loads(subprocess.check_output(["qemu-x86_64", "-cpu", cpu, COMMAND, *arguments, EXAMPLE, "--json"]))

    assert emulated("bench", "--runs=1")["isa"] == isa
    assert np.argmax(emulated("run", "--input=picture.npy", "--threads=2")["scores"]) == 2


def default_threads(*prefix):
    return json.loads(subprocess.check_output([*prefix, COMMAND, "bench", EXAMPLE, "--runs=1", "--json"]))["threads"]


def test_threads_default_to_the_cores_that_it_may_run_on():
    assert default_threads("taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))) == 1


@pytest.mark.parametrize(("quota", "most"), [(None, 4), (250000, 2), (150000, 1), (20000, 1)])
def test_threads_default_to_what_a_container_pays_for(tmp_path, quota, most):
    """A folder stands in for the control groups, in the form of each version that the kernel has in use."""
    isolated = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*isolated, "true"], check=False).returncode != 0:
        pytest.skip("this system allows no mount namespace")
    controllers = [line.split(":")[1] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    if old := next((names for names in controllers if "cpu" in names.split(",")), None):
        (tmp_path / old).mkdir()
        (tmp_path / old / "cpu.cfs_quota_us").write_text(f"{quota or -1}\n")
        (tmp_path / old / "cpu.cfs_period_us").write_text("100000\n")
    mounted = [*isolated, "sh", "-c", 'mount --bind "$0" /sys/fs/cgroup && exec "$@"', tmp_path]
    expected = min(most, len(os.sched_getaffinity(0)))
    if old:
        assert default_threads(*mounted) == expected
        (tmp_path / old / "cpu.cfs_quota_us").unlink()
    if "" in controllers:
        (tmp_path / "cpu.max").write_text(f"{quota or 'max'} 100000\n")
        assert default_threads(*mounted) == expected
