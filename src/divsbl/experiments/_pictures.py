"""Reading the user's pictures."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from divsbl._errors import needs_extra
from divsbl._typing import Array

with needs_extra("demo"):
    from PIL import ExifTags, Image, ImageOps, TiffImagePlugin


def read_picture(path: Path, height: int) -> Array:
    """Return a picture as it is displayed, in grey, `height` rows high."""
    with path.open("rb") as file:
        try:
            grey = _grey(_open(file))
        except NotImplementedError as error:
            raise ValueError(f"{path}: Pillow cannot read {error}. Save it as PNG.") from None
        except Image.DecompressionBombError as error:
            raise ValueError(f"{path}: too large; reduce it first. {error}") from None
        except Exception:  # the reader raises many types for a damaged file
            raise ValueError(
                f"{path}: not a picture, or one that is cut off. Save it as PNG, JPEG or TIFF."
            ) from None
    if not (np.isfinite(grey).all() and grey.any()):
        raise ValueError(f"{path}: it is all black, or holds NaN. Choose another picture.")
    return resize(grey, height)


def _open(file: BinaryIO) -> Image.Image:
    """Open a picture, or raise NotImplementedError for a sound TIFF that is beyond Pillow."""
    prefix = file.read(4)
    if prefix not in TiffImagePlugin.PREFIXES:
        return Image.open(file)
    file.seek(0)
    try:
        TiffImagePlugin.TiffImageFile(file)  # `Image.open` would hide the reason
    except SyntaxError as error:
        if "pixel mode" in str(error):
            raise NotImplementedError("this TIFF's kind of sample, such as 64-bit floats") from None
    picture = Image.open(file)
    if prefix[:2] == b"MM" and picture.mode in ("I", "F") and picture.info["compression"] != "raw":
        raise NotImplementedError("a compressed big-endian TIFF of signed or float samples")
    return picture


def _grey(picture: Image.Image) -> Array:
    """The brightness of each pixel, upright and on white paper."""
    tags = dict(getattr(picture, "tag_v2", {}))
    picture = ImageOps.exif_transpose(picture)
    is_signed = tags.get(ExifTags.Base.SampleFormat, (1,))[0] == 2
    if picture.mode[0] not in "IF" and not is_signed:  # RGBA would clip deep grey
        paper = Image.new("RGBA", picture.size, "white")
        return np.asarray(Image.alpha_composite(paper, picture.convert("RGBA")).convert("F"))
    # Pillow hands over such samples of a TIFF as they are stored, whatever their tags say.
    grey = np.asarray(picture)
    if tags and grey.dtype.kind in "iu":
        grey = grey.view(grey.dtype.str.replace(grey.dtype.kind, "i" if is_signed else "u"))
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # zero is white
        black = grey.max() if grey.dtype.kind == "f" else np.iinfo(grey.dtype).max
        return np.asarray(black - grey)
    return grey


def resize(grey: Array, height: int) -> Array:
    """Resample to `height` rows with a peak of 255, keeping the shape up to 4 times as wide."""
    width = int(np.clip(round(grey.shape[1] * height / grey.shape[0]), 1, 4 * height))
    grey = grey.astype(np.float32)
    picture = Image.fromarray(grey / np.abs(grey).max() * 255)
    return np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR), float)
