import csv
import sys
import wave
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy.io import wavfile

from divsbl.cli import main
from divsbl.experiments import EXPERIMENTS
from divsbl.experiments._images import _wavelet_matrix
from divsbl.experiments._pictures import read_picture
from divsbl.experiments._sounds import read_frame
from divsbl.experiments._study import NAMES

TONE = 0.5 * np.sin(np.arange(480) / 7)
SOUND = np.concatenate([np.zeros(960), TONE, TONE[:100] / 9])
RAMP = np.linspace(0, 255, 32 * 4).reshape(32, 4).round().astype(np.uint8)


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reproduce(name, *arguments):
    """Run quickly, and return the rows of the experiment's main table."""
    assert main(["reproduce", name, "--quick", "-o", "out", *arguments]) == 0
    with Path("out", f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_experiment(name, capsys):
    rows = reproduce(name)
    assert {row["method"] for row in rows} == set(NAMES) | (
        {"edges"} if name == "images" else set()
    )
    ours = [row for row in rows if row["method"] == "ep"]
    assert all(0 < float(row["nmse"]) < 0.3 and float(row["corr"]) > 0.8 for row in ours)
    written = [Path(line.removeprefix("Wrote ")) for line in capsys.readouterr().out.splitlines()]
    assert set(written) == set(Path("out").iterdir())
    assert {path.suffix for path in written} == {".csv", ".png"}


def test_only_audio_needs_soundfile(monkeypatch, capsys):
    for module in [name for name in sys.modules if name.startswith("divsbl.experiments._")]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, "soundfile", None)
    assert reproduce("images")
    assert main(["reproduce", "audio", "--quick", "-o", "out"]) == 1
    assert "divsbl[demo]" in capsys.readouterr().err


def test_the_whole_image_beats_every_method_that_goes_column_by_column():
    best = min(reproduce("images"), key=lambda row: float(row["nmse"]))
    assert (best["method"], best["name"]) == ("edges", "divsbl's own, whole image")


def test_errors_depend_on_the_seed_alone_and_a_file_name_stays_text():
    name = r"=1+$\bad$.png"
    Image.fromarray(RAMP).save(name)
    one, two, other = (
        reproduce("images", "--trials", "2", *flags.split(), "--data", name)
        for flags in ("-j 1", "-j 2", "--seed 1")
    )
    assert [row["nmse_std"] for row in one] == [row["nmse_std"] for row in two]
    assert one[0]["nmse"] != other[0]["nmse"]
    assert {row["image"] for row in one} == {f"'{name}"}


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("width", [1, 2, 3, 4, "float"])
def test_every_kind_of_wav_gives_the_loudest_frame(width, channels):
    sound = np.outer(SOUND, [1] if channels == 1 else [0.5, 1.5])
    if width == "float":
        wavfile.write("a.wav", 8000, sound.astype(np.float32))
    else:
        top_bytes = (sound * 2**31).astype("<i4").reshape(-1, 1).view(np.uint8)[:, -width:]
        with wave.open("a.wav", "wb") as file:
            file.setparams((channels, width, 8000, 0, "NONE", ""))
            file.writeframes((top_bytes ^ (128 if width == 1 else 0)).tobytes())
    assert_allclose(read_frame(Path("a.wav"), 480), TONE, atol=1e-2 if width == 1 else 1e-4)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA", "P", "CMYK", "F", "I;16", "turned"])
def test_every_kind_of_picture_gives_the_same_grey(mode):
    if mode == "I;16":
        Image.fromarray(RAMP.astype(np.uint16) * 257).save("a", "png")
    elif mode == "turned":
        exif = Image.Exif()
        exif[0x0112] = 6  # display a quarter turn clockwise
        Image.fromarray(np.rot90(RAMP)).save("a", "png", exif=exif)
    else:
        Image.fromarray(RAMP).convert(mode).save("a", "tiff")
    assert_allclose(read_picture(Path("a"), 32), RAMP, atol=0.01)
    assert read_picture(Path("a"), 128).shape == (128, 16)


def test_the_wavelet_matrix_is_orthogonal():
    W = _wavelet_matrix(32)
    assert_allclose(W @ W.T, np.eye(32), atol=1e-10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("audio --data short.wav", "short.wav: it has 100 samples"),
        ("audio --data silent.wav", "silent.wav: it is silent"),
        ("audio --data cut.wav", "cut.wav: not a whole"),
        ("audio --data images-1.png", "images-1.png: not a sound"),
        ("images --data short.wav", "short.wav: not a picture"),
        ("images --data absent.png", "absent.png: No such file"),
        ("images --data images-1.png", "overwrite an input"),
        ("synthetic --data short.wav", "--data is for audio and images"),
        ("synthetic --trials 0", "trials must be at least 1"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(arguments, message, capsys):
    for name, sound in {"short": TONE[:100], "silent": 0 * TONE, "cut": SOUND}.items():
        wavfile.write(f"{name}.wav", 8000, sound)
    Path("cut.wav").write_bytes(Path("cut.wav").read_bytes()[:-802])
    Image.fromarray(RAMP).save("images-1.png")
    assert main(["reproduce", *arguments.split(), "-o", "."]) == 1
    assert message in capsys.readouterr().err
    assert len(list(Path().iterdir())) == 4
