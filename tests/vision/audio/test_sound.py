"""Windows, resampling, features and sources of sound."""

import os
import subprocess
import wave

import numpy as np
import pytest

import junco
from planted import finish, json_lines, run_command
from support import COMMAND, litert, run
from tflite_writer import Writer, table
from videos import ffmpeg_has

RATE = 16000


def tone(hertz, seconds, rate=RATE):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def write_wav(path, samples, rate=RATE):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.ndim, 2, rate, 0, "NONE", ""))
        file.writeframes(np.rint(samples * 32767).astype("<i2").tobytes())
    return path


def dense(weights, shape, op=None, **extras):
    writer = Writer()
    operands = [writer.input(np.float32, shape), writer.constant(np.float32(weights))]
    last = writer.op("FULLY_CONNECTED", operands, [writer.tensor(np.float32)], table("FullyConnectedOptions"))
    return finish(writer, writer.op(op, [last], [writer.tensor(np.float32)]) if op else last, **extras)


def tone_model(**extras):
    """Scores 0.5 for a second of a tone of 440 or of 1000 Hz."""
    return dense([tone(hertz, 1) * 4 / RATE for hertz in (440, 1000)], (1, RATE), "ABS", **extras)


def best(windows):
    return [(window.seconds, window.classes[0].id, round(window.classes[0].score, 2)) for window in windows]


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 48000])
@pytest.mark.parametrize("channels", [1, 2])
def test_any_rate_and_channel_count_gives_the_same(tmp_path, rate, channels):
    samples = np.concatenate([tone(440, 1, rate), tone(1000, 1.5, rate)])
    samples = np.stack([1.5 * samples, 0.5 * samples], axis=1) if channels == 2 else samples
    classifier, expected = junco.AudioClassifier(tone_model()), [(0, 0, 0.5), (1, 1, 0.5), (2, 1, 0.25)]
    assert best(classifier.run(write_wav(tmp_path / "in.wav", samples, rate))) == expected
    assert best(classifier.run(samples, rate)) == expected
    assert best(classifier.run(np.int16(samples.T * 32767), rate)) == expected


@pytest.mark.parametrize(
    ("hop", "seconds", "starts"),
    [
        (None, 2, [0, 1]),
        (None, 0.3, [0]),
        (None, 0, []),
        (0.5, 2, [0, 0.5, 1]),
        (0.5, 2.1, [0, 0.5, 1, 1.5]),
        (3, 5, [0, 3]),
        (3, 6.5, [0, 3, 6]),
    ],
)
def test_a_stream_is_cut_as_a_recording_is(hop, seconds, starts):
    classifier, samples = junco.AudioClassifier(tone_model(), hop=hop), tone(440, seconds)
    whole = classifier.run(samples, RATE)
    assert [window.seconds for window in whole] == starts
    pieces = np.split(samples, np.sort(np.random.default_rng(0).integers(0, len(samples) + 1, 9)))
    assert [window for piece in pieces for window in classifier.feed(piece)] + classifier.finish() == whole


def test_the_rate_comes_from_the_metadata_or_the_user():
    weights = np.ones((3, 5000))
    with pytest.raises(junco.Error, match="--sample-rate"):
        junco.AudioClassifier(dense(weights, (1, 5000)))
    assert junco.AudioClassifier(dense(weights, (1, 5000)), sample_rate=10000).window_seconds == 0.5
    content = {"content_properties_type": "AudioProperties", "content_properties": {"sample_rate": 8000}}
    assert (
        junco.AudioClassifier(tone_model(metadata={"input_tensor_metadata": [{"content": content}]})).sample_rate
        == 8000
    )


def test_birdnets_logits_are_independent():
    classifier = junco.AudioClassifier(dense(np.ones((3, 144000)), (1, 144000)))
    (window,) = classifier.run(np.zeros(144000), 48000)
    assert [found.score for found in window.classes] == [0.5] * 3
    (window,) = junco.AudioClassifier(dense(np.ones((4, RATE)), (1, RATE))).run(np.zeros(RATE), RATE)
    assert [found.score for found in window.classes] == [0.25] * 4


def log_mel(samples, length, step, bands, low, high, offset):
    frames = np.lib.stride_tricks.sliding_window_view(samples, length)[::step] * np.hanning(length + 1)[:-1]
    mel = 1127 * np.log1p(np.array([low, high, *np.fft.rfftfreq(512, 1 / RATE)]) / 700)
    edges = np.linspace(*mel[:2], bands + 2)
    weights = [np.interp(mel[2:], edges[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.log(abs(np.fft.rfft(frames, 512)) @ np.transpose(weights) + offset)


@pytest.mark.parametrize("features", ["yamnet", "mlperf-tiny"])
def test_spectrograms(features):
    random = np.random.default_rng(0)
    samples = random.uniform(-0.3, 0.3, RATE)
    if features == "yamnet":
        samples = samples[:15600]
        expected = log_mel(samples, 400, 160, 64, 125, 7500, 1e-3)
    else:
        dct = np.cos(np.pi * np.outer(np.arange(40) + 0.5, range(10)) / 40) / 20**0.5
        expected = log_mel(samples / samples.max(), 480, 320, 40, 20, 4000, 1e-6) @ dct
    weights = random.normal(0, 0.01, (6, expected.size))
    content = dense(weights, (1, *expected.shape, 1), "LOGISTIC")
    with pytest.raises(junco.Error, match=f"--features {features}"):
        junco.AudioClassifier(content)
    (window,) = junco.AudioClassifier(content, features=features, top=0).run(samples, RATE)
    scores = [found.score for found in sorted(window.classes)]
    np.testing.assert_allclose(scores, 1 / (1 + np.exp(-weights @ expected.ravel())), atol=1e-4)


def test_yamnet_as_in_litert(corpus, tmp_path):
    model, path = corpus / "tflite" / "yamnet_i8.tflite", write_wav(tmp_path / "in.wav", tone(1000, 0.975))
    (scores,) = run(litert.Interpreter(str(model)), [junco.read_audio(path, RATE)])
    (line,) = json_lines("classify", model, path)
    assert (line["seconds"], line["classes"][0]["id"]) == (0, scores.argmax())
    assert line["classes"][0]["score"] == pytest.approx(scores.max(), abs=0.05)
    assert not line["classes"][0]["label"].isdigit()


def test_the_command_takes_folders_and_pipes_and_outlives_a_bad_file(tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(tone_model())
    (folder := tmp_path / "clips").mkdir()
    (folder / "a.wav").write_text("not sound")
    clip = write_wav(folder / "b.wav", tone(1000, 2))
    lines = json_lines("classify", model, folder, "--hop", 0.5, status=1)
    assert [(line["seconds"], line["classes"][0]["id"]) for line in lines] == [(0, 1), (0.5, 1), (1, 1)]
    piped = subprocess.check_output([COMMAND, "classify", model, "-", "--csv", "--top", "1"], input=clip.read_bytes())
    assert [row.split(b",")[2] for row in piped.splitlines()] == [b"seconds", b"0.0", b"1.0"]
    assert "for pictures" in run_command("classify", model, clip, "--draw", "x.png", status=1).stderr


@pytest.mark.skipif(not ffmpeg_has("devices", "alsa"), reason="this FFmpeg was built without ALSA")
def test_a_microphone(tmp_path):
    """ALSA's file plug-in is the test double: it plays raw samples as a capture device."""
    (model := tmp_path / "m.tflite").write_bytes(tone_model())
    np.int16(np.repeat(tone(440, 4, 48000), 2) * 32767).tofile(raw := tmp_path / "in.raw")
    device = f'pcm.default {{ type file; slave.pcm {{ type null }} file "/dev/null"; infile "{raw}" }}'
    (tmp_path / "alsa.conf").write_text(device)
    environment = {**os.environ, "ALSA_CONFIG_PATH": str(tmp_path / "alsa.conf")}
    printed = subprocess.check_output(
        [COMMAND, "classify", model, "mic", "--frames", "2", "--top", "1"], env=environment, text=True
    )
    assert [line.split()[:2] for line in printed.splitlines()[1::2]] == [["0.500", "0"]] * 2


def test_what_is_not_sound_is_refused():
    classifier = junco.AudioClassifier(tone_model())
    with pytest.raises(TypeError, match="sample_rate"):
        classifier.run(np.zeros(9))
    for wrong in (np.nan, 20000.0):
        with pytest.raises(junco.Error, match="from -1 to 1"):
            classifier.run(np.full(9, wrong), RATE)
    classifier.feed(np.zeros(9))
    with pytest.raises(junco.Error, match="another stream"):
        classifier.run(np.zeros(9), RATE)
