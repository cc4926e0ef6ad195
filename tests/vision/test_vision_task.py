"""Subclassing a task, and running it asynchronously."""

import asyncio
import concurrent.futures
import gc
import multiprocessing
import signal
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import junco
from planted import blank, mirror
from support import EXAMPLE
from tflite_writer import Writer, table

WHITE = np.full((4, 4, 3), 255, np.uint8)


def scaled_by_gain():
    writer = Writer()
    gain = writer.input(np.float32, (1, 1, 1, 1), name="gain")
    image = writer.input(np.float32, (1, 2, 4, 3), name="image")
    return writer.finish(writer.op("MUL", [image, gain], [writer.tensor(np.float32)], table("MulOptions")))


class Total(junco.VisionTask[float]):
    def decode(self, transform):
        return junco.dequantize(self.engine.output(0)).sum()


class Held(Total):
    """Waits in its first stage until it is let go."""

    def __init__(self):
        super().__init__(mirror((1, 1, 1, 3)))
        self.entered, self.go, self.decoded = threading.Event(), threading.Event(), 0

    def prepare(self, image):
        self.entered.set()
        self.go.wait()
        return super().prepare(image)

    def decode(self, transform):
        self.decoded += 1
        return super().decode(transform)


def interrupt(wait):
    """Checks that Ctrl-C ends a call that blocks."""
    timer = threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])
    handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start(), wait()
    finally:
        signal.signal(signal.SIGUSR1, handler)


def test_a_subclass_fills_the_other_inputs():
    class Gained(Total):
        def set_up_inputs(self):
            self.engine.input("gain").numpy()[...] += 2

    with pytest.raises(junco.Error, match="option `input`"):
        Gained(scaled_by_gain())
    task = Gained(scaled_by_gain(), input="image", mean=0, deviation=255)
    assert task.image_input == (1, 4, 2, 3, False, np.float32)
    assert [task.run(WHITE), task.run(WHITE)] == pytest.approx([48, 48])


def test_the_pixel_converter_can_be_replaced_and_the_aspect_changed():
    class Placed(junco.VisionTask):
        def convert_pixels(self, image, transform, tensor):
            tensor.numpy()[...] = image.size.width

        def decode(self, transform):
            return (
                self.engine.output(0).numpy().max(),
                transform.point_to_source(0, 0),
                transform.box_to_source(0, 0, 8, 8),
            )

    task = Placed(mirror((1, 8, 8, 3)))
    assert task.run(blank(40, 20)) == (40, (0, 0), (0, 0, 40, 20))
    task.aspect = "fit"
    assert task.run(blank(40, 20)) == (40, (0, -10), (0, 0, 40, 20))
    task.aspect = "fill"
    assert task.run(blank(40, 20)) == (40, (10, 0), (10, 0, 20, 20))


def test_each_stage_is_timed():
    task = Total(mirror((1, 8, 8, 3), np.int8, (0.5, -128)), profile=True)
    assert task.run(WHITE) == 8 * 8 * 3 * 127.5
    assert min(task.last_timing[:3]) > 0
    assert [step.ops for step in task.last_timing.steps] == ["RESHAPE"]


def test_an_asynchronous_run_has_its_own_copy_and_can_be_awaited():
    task, frame = Held(), WHITE.copy()
    first = task.run_async(frame)
    frame[...] = 0
    task.go.set()

    async def both():
        return await asyncio.gather(first, task.run_async(frame))

    assert asyncio.run(both()) == [765, 0]
    with pytest.raises(junco.Error, match="cannot open"):
        task.run_async("absent.png").result()


def test_the_result_is_delivered_on_the_executor():
    task, seen = Total(mirror((1, 1, 1, 3))), concurrent.futures.Future()
    with concurrent.futures.ThreadPoolExecutor(1, "mine") as executor:
        task.run_async(
            WHITE, lambda future: seen.set_result((threading.current_thread().name, future.result())), executor
        )
        assert seen.result(10) == ("mine_0", 765)


def test_cancelling_a_running_and_a_waiting_run():
    task = Held()
    futures = [task.run_async(WHITE) for _ in range(3)]
    task.entered.wait()
    assert [futures[0].cancel(), futures[1].cancel()] == [True, True]
    task.go.set()
    assert (futures[2].result(10), task.decoded) == (765, 1)
    with pytest.raises(concurrent.futures.CancelledError):
        futures[0].result()


def test_closing_cancels_and_waits():
    task = Held()
    futures = [task.run_async(WHITE) for _ in range(3)]
    task.entered.wait()
    closer = threading.Thread(target=task.close)
    closer.start()
    while not task._runner.is_closed():
        closer.join(0.001)
    assert closer.is_alive()
    task.go.set()
    closer.join()
    assert not concurrent.futures.wait(futures, 10).not_done
    assert ([future.cancelled() for future in futures], task.decoded) == ([True] * 3, 0)
    task.close()
    for use in (task.run, task.run_async):
        with pytest.raises(junco.Error, match="closed") as caught:
            use(WHITE)
        assert caught.value.category == "invalid_state"


def test_a_callback_may_close_its_task():
    task, closed = Total(mirror((1, 1, 1, 3))), threading.Event()
    task.run_async(WHITE, lambda _: (task.close(), closed.set()))
    assert closed.wait(10)


def test_asynchronous_runs_work_after_a_fork():
    task = Total(mirror((1, 1, 1, 3)))
    task.run_async(WHITE).result()
    child = multiprocessing.get_context("fork").Process(target=lambda: task.run_async(WHITE).result(10))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_threads_take_turns():
    task = Total(mirror((1, 32, 32, 3)))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda value: task.run(np.full((50, 50), value, np.uint8)), range(200)))
    assert totals == [value * 32 * 32 * 3 for value in range(200)]


def test_a_stage_that_is_replaced_between_runs_is_used():
    task, seen = junco.Classifier(EXAMPLE), []
    expected, convert = task.run(WHITE), task.convert_pixels
    assert task.run(WHITE) == expected
    task.convert_pixels = lambda *arguments: (seen.append(arguments[1].source), convert(*arguments))
    assert (task.run(WHITE), seen) == (expected, [(4, 4)])


def test_ctrl_c_reaches_a_caller_that_waits_for_its_turn():
    task = Held()
    future = task.run_async(WHITE)
    task.entered.wait()
    try:
        interrupt(lambda: task.run(WHITE))
    finally:
        task.go.set()
    assert (future.result(30), task.run(WHITE)) == (765, 765)


def test_a_task_in_a_cycle_is_collected_with_its_thread():
    task = Total(mirror((1, 1, 1, 3)))
    worker = concurrent.futures.Future()
    task.future = task.run_async(WHITE, lambda _, task=task: worker.set_result(threading.current_thread()))
    thread, reference = worker.result(30), weakref.ref(task)
    del task
    for _ in range(300):
        gc.collect()
        thread.join(0.1)
        if not thread.is_alive():
            break
    assert (reference(), thread.is_alive()) == (None, False)


SHUTDOWN = """
import itertools, sys, threading, time, junco, numpy as np

class Slow(junco.Classifier):
    def decode(self, transform):
        time.sleep(0.01)
        return super().decode(transform)

image = np.zeros((8, 8, 3), np.uint8)
for task in (Slow(sys.argv[1]), junco.Classifier(sys.argv[1])):
    threading.Thread(target=lambda task=task: all(map(task.run, itertools.repeat(image))), daemon=True).start()
task = Slow(sys.argv[1])
for _ in range(5):
    task.run_async(image, lambda future: print(bool(future.result())))
"""


def test_the_interpreter_finishes_queued_runs_and_abandons_daemon_threads():
    done = subprocess.run([sys.executable, "-c", SHUTDOWN, EXAMPLE], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["True"] * 5, "")


OUTLIVES_MAIN = """
import sys, threading, junco, numpy as np

def camera():
    threading.main_thread().join()
    task, image = junco.Classifier(sys.argv[1]), np.zeros((8, 8, 3), np.uint8)
    task.run_async(image).result()
    [thread.join() for thread in threading.enumerate() if thread.name == "junco"]
    print(task.run_async(image).result() == task.run(image))

    def again(_):
        chained.set()
        try:
            task.run_async(image, again)
        except junco.Error as error:
            print(error.category)

    chained = threading.Event()
    task.run_async(image, again)
    chained.wait()

threading.Thread(target=camera).start()
"""


def test_runs_can_be_queued_until_the_last_thread_of_the_program_has_ended():
    done = subprocess.run([sys.executable, "-c", OUTLIVES_MAIN, EXAMPLE], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["True", "invalid_state"], "")


def test_a_task_keeps_its_thread_until_it_is_closed():
    task, threads = junco.Classifier(EXAMPLE), []
    for _ in range(2):
        worker = concurrent.futures.Future()
        task.run_async(WHITE, lambda _, worker=worker: worker.set_result(threading.current_thread()))
        threads.append(worker.result(30))
        threads[0].join(0.3)
    assert threads[0] is threads[1]
    task.close()
    threads[0].join(30)
    assert not threads[0].is_alive()


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_dequantize_applies_a_scale_for_each_channel(dtype):
    stored = np.arange(6, dtype=dtype).reshape(3, 2).T
    info = junco.TensorInfo("t", 0, stored.dtype, (2, 3), (2, 3), junco.Quantization((0.5, 2), (1, -1), 0))
    assert junco.dequantize(junco.Tensor(info, stored)).tolist() == [[-0.5, 0.5, 1.5], [4, 8, 12]]


def test_the_codecs_load_only_with_the_tasks():
    script = "import junco, sys; {0}; junco.Detector; {0}".format("print('junco._vision' in sys.modules)")
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "True"]
