"""Reading the user's sounds."""

from io import BytesIO
from pathlib import Path

import numpy as np

from divsbl._errors import needs_extra
from divsbl._typing import Array

with needs_extra("demo"):
    import soundfile

# A program that writes a WAV file to a pipe cannot go back to fill in its length, and declares
# zero, or about 2 or 4 GiB.
PLACEHOLDER_LENGTH = 2**31 - 2**20


def read_frame(path: Path, length: int) -> Array:
    """Return the loudest frame of a WAV file, as the mean of its channels, with full scale 1."""
    content = path.read_bytes()
    declared = int.from_bytes(content[4:8], "little") if content.startswith(b"RIFF") else 0
    if len(content) < declared < PLACEHOLDER_LENGTH:
        raise ValueError(f"{path}: not a whole WAV file; its end is cut off. Export it again.")
    if declared + 8 < len(content):  # libsndfile reads to the end for 4 GiB, but not for zero
        content = content.replace(b"data" + bytes(4), b"data" + b"\xff" * 4, 1)
    try:
        samples = soundfile.read(BytesIO(content), always_2d=True)[0]
    except soundfile.LibsndfileError as error:
        raise ValueError(
            f"{path}: not a sound that can be read ({error.error_string}). Export it as PCM WAV."
        ) from None
    if len(samples) < length:
        raise ValueError(f"{path}: it has {len(samples)} samples, and a frame needs {length}.")
    frames = samples[: len(samples) // length * length].mean(axis=1).reshape(-1, length)
    if not np.isfinite(frames).all():
        raise ValueError(f"{path}: it holds NaN or inf. Export it again as PCM WAV.")
    loudest: Array = frames[frames.var(axis=1).argmax()]
    if not np.ptp(loudest):
        raise ValueError(f"{path}: it is silent, or its channels cancel. Choose another sound.")
    return loudest
