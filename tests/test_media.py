"""Sounds and pictures as other programs write them."""

import struct

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from scipy.io import wavfile

from divsbl.experiments._pictures import read_picture
from divsbl.experiments._sounds import read_frame

TONE = 0.5 * np.sin(np.arange(480) / 7)
RAMP = np.linspace(0, 1, 32 * 4).reshape(32, 4)


@pytest.mark.parametrize(
    "lengths", [(2**32 - 1, 2**32 - 1), (0x7FFFF024, 0x7FFFF000), (36, 0), (0, 0)]
)
def test_a_wav_that_was_written_to_a_pipe(tmp_path, lengths):
    path = tmp_path / "piped.wav"
    wavfile.write(path, 8000, (np.append(np.zeros(960), TONE) * 2**15).astype(np.int16))
    content = bytearray(path.read_bytes())
    for offset, length in zip((4, 40), lengths, strict=True):
        struct.pack_into("<I", content, offset, length)
    path.write_bytes(content)
    assert_allclose(read_frame(path, 480), TONE, atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "photometric"),
    [
        *[(dtype, "miniswhite") for dtype in ("u1", "u2", "f4")],
        *[(dtype, "minisblack") for dtype in ("i1", "i2", "u4", "i4")],
    ],
)
def test_a_tiffs_samples_are_read_as_its_tags_say(tmp_path, dtype, photometric):
    shown = 2 * RAMP - 1 if dtype[0] == "i" else RAMP
    stored = 1 - shown if photometric == "miniswhite" else shown
    top = 1 if dtype[0] == "f" else np.iinfo(dtype).max
    tifffile.imwrite(tmp_path / "a.tif", (stored * top).astype(dtype), photometric=photometric)
    assert_allclose(read_picture(tmp_path / "a.tif", 32), 255 * shown, atol=2.1)


@pytest.mark.parametrize(
    ("dtype", "options", "cause"),
    [("f8", {}, "64-bit floats"), ("f4", {"byteorder": ">", "compression": "zlib"}, "big-endian")],
)
def test_a_tiff_beyond_pillow_is_refused_with_the_cause(tmp_path, dtype, options, cause):
    tifffile.imwrite(tmp_path / "a.tif", RAMP.astype(dtype), **options)
    with pytest.raises(ValueError, match=cause):
        read_picture(tmp_path / "a.tif", 32)
