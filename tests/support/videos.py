"""Makes and examines videos with the ffmpeg command, and serves them as a network camera does."""

import contextlib
import functools
import http.server
import io
import json
import signal
import subprocess
import threading

import numpy as np
from PIL import Image

from support import COMMAND

SAMPLE_RATE = 8000


def ffmpeg(*arguments, **options):
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


@functools.cache
def ffmpeg_has(kind, name):
    """Whether this build of FFmpeg lists the name among its "filters", "devices", "encoders" or "muxers"."""
    return name.encode() in ffmpeg(f"-{kind}").split()


@functools.cache
def frame_rate_option():
    """FFmpeg 4 has only the first name, and 9 only the second."""
    return "-vsync" if b"-fps_mode" not in ffmpeg("-h", "long") else "-fps_mode"


def probe(path):
    """The file's streams, by their type."""
    command = ["ffprobe", "-v", "error", "-count_packets", "-show_streams", "-of", "json", path]
    return {stream["codec_type"]: stream for stream in json.loads(subprocess.check_output(command))["streams"]}


def frames_in(path):
    """How many frames it plays, which it must do without a complaint."""
    options = ["-an", frame_rate_option(), "passthrough", "-s", "2x2", "-pix_fmt", "gray", "-f", "rawvideo"]
    return len(ffmpeg("-xerror", "-i", path, *options, "-")) // 4


def make_clip(path, seconds, *options, sound=True):
    """25 frames a second. The sound is a beep in the second half of each second."""
    inputs = ["-f", "lavfi", "-i", "testsrc=s=64x48:r=25"]
    if sound:
        inputs += ["-f", "lavfi", "-i", "aevalsrc='gte(mod(t,1),0.5)*sin(2*PI*440*t)/2':s=44100"]
    ffmpeg(*inputs, "-t", seconds, "-pix_fmt", "yuv420p", "-preset", "ultrafast", *options, path)


def sound_of(path):
    """The sound's length, and when each beep starts, in seconds from the first frame."""
    streams = probe(path)
    lead = float(streams["audio"].get("start_time", 0)) - float(streams["video"].get("start_time", 0))
    samples = np.frombuffer(ffmpeg("-i", path, "-vn", "-ac", 1, "-ar", SAMPLE_RATE, "-f", "f32le", "-"), np.float32)
    loud = np.flatnonzero(np.abs(samples) > 0.2)
    starts = loud[np.diff(loud, prepend=-SAMPLE_RATE) > SAMPLE_RATE // 10]
    return lead + len(samples) / SAMPLE_RATE, lead + starts / SAMPLE_RATE


def start_command(*arguments, ignoring=(), **options):
    """With JSON on a pipe, and signals as in a terminal, however the tests were started."""

    def set_signals():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN if number in ignoring else signal.SIG_DFL)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    return running([COMMAND, *map(str, arguments), "--json"], preexec_fn=set_signals, **pipes, **options)


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_lines(process, count):
    return [json.loads(process.stdout.readline()) for _ in range(count)]


def jpeg_part(color):
    file = io.BytesIO()
    Image.new("RGB", (64, 48), color).save(file, "JPEG")
    return b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (file.tell(), file.getvalue())


class ServerDouble(http.server.ThreadingHTTPServer):
    """Gives each connection the next reply, and later ones an error. A reply is bytes, or a status. After one that is a
    list of bytes the connection stalls, and after None it stalls without a word."""

    def __init__(self, *replies, headers=()):
        super().__init__(("127.0.0.1", 0), ReplyDouble)
        self.replies, self.reply_headers = list(replies), dict(headers)
        self.connections = threading.Semaphore(0)
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/stream"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class ReplyDouble(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        reply = self.server.replies.pop(0) if self.server.replies else 503
        self.server.connections.release()
        with contextlib.suppress(OSError):
            if reply is not None:
                self.send_response(reply if isinstance(reply, int) else 200)
                for name, value in self.server.reply_headers.items():
                    self.send_header(name, value)
                self.end_headers()
            if isinstance(reply, bytes | list):
                self.wfile.write(b"".join(reply) if isinstance(reply, list) else reply)
            if reply is None or isinstance(reply, list):
                self.server.closing.wait()

    def log_message(self, *_):
        pass
