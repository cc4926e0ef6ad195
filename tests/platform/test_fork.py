"""The child of a fork that came while another thread was using Junco."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import junco
from junco.interpreter import Interpreter
from sequences import apply
from support import EXAMPLE
from test_control_flow import loop
from test_vision_task import WHITE, Held
from tflite_writer import Writer

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

SHAPES = [(1, side, side, 3) for side in (128, 96)]
PIXELS = [np.random.default_rng(0).integers(0, 256, shape, np.uint8) for shape in SHAPES]


def in_child(check):
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            check()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@contextlib.contextmanager
def repeating(action):
    started, ended = threading.Event(), threading.Event()

    def repeat():
        while not ended.is_set():
            started.set()
            action()

    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(repeat)
        started.wait()
        try:
            yield
        finally:
            ended.set()
        work.result()


def assert_invalid_state(action):
    with pytest.raises(junco.Error, match="forked") as caught:
        action()
    assert caught.value.category == "invalid_state"


@pytest.mark.parametrize("work", ["run", "resize", "build"])
def test_an_engine_and_its_model_give_the_right_answers(work):
    model = junco.Model(EXAMPLE)
    wanted = junco.Engine(EXAMPLE, shapes=SHAPES[:1]).run(PIXELS[0])
    engine = junco.Engine(model, threads=2, shapes=SHAPES[:1])
    actions = {
        "run": lambda: engine.run(255 - PIXELS[0]),
        "resize": lambda: [engine.resize_input(0, shape) for shape in SHAPES],
        "build": lambda: junco.Engine(model, shapes=SHAPES[1:]).close(),
    }

    def check():
        engine.resize_input(0, SHAPES[0])
        np.testing.assert_equal(engine.run(PIXELS[0]), wanted)
        engine.close()
        np.testing.assert_equal(junco.Engine(model, threads=2, shapes=SHAPES[:1]).run(PIXELS[0]), wanted)

    with repeating(actions[work]):
        for _ in range(8):
            in_child(check)


def test_views_follow_a_resize_that_a_fork_cut_short():
    engine, resized, go = junco.Engine(EXAMPLE, shapes=SHAPES[:1]), threading.Event(), threading.Event()
    native = engine._native

    class Pausing:
        def resize_inputs(self, shapes):
            native.resize_inputs(shapes)
            engine._native = native
            resized.set()
            go.wait()

    assert engine.input(0).shape == SHAPES[0]
    engine._native = Pausing()
    threading.Thread(target=engine.resize_inputs, args=[SHAPES[1:]]).start()
    resized.wait()
    try:
        in_child(lambda: np.testing.assert_equal(engine.input(0).shape, SHAPES[1]))
    finally:
        go.set()


def counting_loop():
    w = Writer()
    count, start = w.input(np.int32, []), w.input(np.int32, [])
    return w.finish(*loop(w, count, [start], lambda g, _, total: [apply(g, "ADD", total, np.int32(2))]))


def test_an_interpreter_with_a_loop_gives_the_right_answer():
    interpreter = Interpreter(model_content=counting_loop())
    interpreter.allocate_tensors()

    def count_to(count):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.int32(count))
        interpreter.invoke()
        assert interpreter.get_tensor(interpreter.get_output_details()[0]["index"]) == 2 * count

    with repeating(lambda: count_to(500)):
        for _ in range(8):
            in_child(lambda: count_to(7))


def test_a_run_that_outlasts_the_wait_is_an_error_in_the_child():
    model = junco.Model(counting_loop())
    engine = junco.Engine(model)
    long, short = [np.int32(2**31 - 1), np.int32(0)], [np.int32(3), np.int32(1)]

    def check():
        assert_invalid_state(lambda: engine.run(short))
        engine.close()
        assert junco.Engine(model).run(short) == [7]

    with ThreadPoolExecutor(1) as pool:
        endless = pool.submit(engine.run, long)
        # Asking the engine anything takes its lock, so the question hangs once the run is under way.
        asker = None
        while asker is None or not asker.is_alive():
            asker = threading.Thread(target=lambda: engine.threads)
            asker.start()
            asker.join(0.5)
        try:
            in_child(check)
        finally:
            engine.cancel()
    assert endless.exception().category == "cancelled"
    assert engine.run(short) == [7]


def test_the_runs_that_a_task_had_are_left_to_the_parent():
    task, calls = Held(), []
    futures = [task.run_async(WHITE, calls.append) for _ in range(3)]
    task.entered.wait()

    def check():
        for future in futures:
            assert_invalid_state(future.result)
        task.go = threading.Event()
        task.go.set()
        task.entered = threading.Event()
        assert (task.run_async(WHITE).result(), task.run(WHITE), task.decoded, calls) == (765, 765, 2, [])
        task.close()

    try:
        in_child(check)
    finally:
        task.go.set()
    assert [future.result() for future in futures] == [765] * 3


def test_a_stage_may_fork():
    class Forking(junco.Classifier):
        def decode(self, transform):
            wanted = super().decode(transform)
            in_child(lambda: np.testing.assert_equal(junco.Classifier(self.model).run(WHITE), wanted))
            return wanted

    assert Forking(EXAMPLE).run_async(WHITE).result()


POOL = """
import multiprocessing, os, sys, threading, junco, numpy as np
task, image = junco.Classifier(sys.argv[1], threads=2), np.zeros((8, 8, 3), np.uint8)
wanted = task.run(image)

def work(_=None):
    return task.run_async(image).result() == task.run(image) == wanted

def repeat():
    while not ended.is_set():
        work()

ended = threading.Event()
threading.Thread(target=repeat).start()
try:
    with multiprocessing.get_context("fork").Pool(3) as pool:
        assert all(pool.map(work, range(9)))
    if (child := os.fork()) == 0:
        sys.exit(0 if work() else 1)
    assert os.waitpid(child, 0)[1] == 0
finally:
    ended.set()
"""


def test_a_pool_works_and_a_child_exits_in_the_usual_way():
    subprocess.run([sys.executable, "-c", POOL, EXAMPLE], check=True, timeout=120)


# The fork comes in the middle of the first import that another thread's call makes.
FIRST_USE = """
import os, signal, sys, threading, time, junco, numpy as np, PIL.Image
image = PIL.Image.new("RGB", (8, 8))
pixels = np.zeros((8, 8, 3), np.uint8)
exec(sys.argv[2])
go = threading.Event()

def pause_in_import(event, arguments):
    if event == "exec" and arguments[0].co_filename.endswith(".py") and not go.is_set():
        go.set()
        time.sleep(0.2)

sys.addaudithook(pause_in_import)
threading.Thread(target=lambda: [exec(sys.argv[3]), go.set()]).start()
go.wait()
if (child := os.fork()) == 0:
    signal.alarm(30)
    exec(sys.argv[3])
    os._exit(0)
sys.exit(os.waitpid(child, 0)[1] != 0)
"""


@pytest.mark.parametrize(
    ("before", "call"),
    [
        ("", "junco.Classifier(sys.argv[1])"),
        ("task = junco.Classifier(sys.argv[1])", "task.run(image)"),
        ("import PIL.ImageOps; task = junco.Classifier(sys.argv[1])", "task.run(image)"),
        ("task = junco.Classifier(sys.argv[1])", "task.run_async(pixels).result()"),
    ],
    ids=["task", "pil", "rest_of_pil", "async"],
)
def test_a_fork_may_come_during_the_first_use_of_a_feature(before, call):
    subprocess.run([sys.executable, "-c", FIRST_USE, EXAMPLE, before, call], check=True, timeout=120)


def test_a_child_draws_labels_through_pango():
    heights = itertools.cycle(range(64, 512))

    def draw():
        label = junco.Classification(0, "\u732b \u0642\u0637\u0629", 1.0)
        assert junco.draw(np.zeros((next(heights), 200, 3), np.uint8), [label]).any()

    draw()
    # A thread that has just ended may still be freeing what it owned.
    for _ in range(10):
        with repeating(draw):
            in_child(draw)
            in_child(draw)
