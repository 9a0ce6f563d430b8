"""Reading an image's size and confirming that it is whole.

Pillow's format classes are used directly, since `Image.open` answers to limits and plugins that the host may
have changed. Only a GIF's first frame is ever expanded to pixels.
"""

from PIL import GifImagePlugin, ImageFile, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from turnwheel.media.reading import Unusable, reading, truncated

MAX_SIDE = 8_000

_PNG_SIGNATURE_BYTES = 8
_PNG_CHUNK_OVERHEAD = 12
_JPEG_END = b"\xff\xd9"


def image_size(data: bytes, media_type: str) -> tuple[int, int]:
    return {"image/gif": _gif, "image/jpeg": _jpeg, "image/png": _png, "image/webp": _webp}[media_type](data)


def _gif(data: bytes) -> tuple[int, int]:
    with reading(data, "GIF") as stream, GifImagePlugin.GifImageFile(stream) as image:
        size = _checked_size(image)
        image.load()
        return size


def _jpeg(data: bytes) -> tuple[int, int]:
    with reading(data, "JPEG") as stream, JpegImagePlugin.JpegImageFile(stream) as image:
        size = _checked_size(image)
        # Searched from the first scan on: a thumbnail before it has an end marker of its own, and phones
        # append depth maps and videos after it.
        if data.find(_JPEG_END, stream.tell()) < 0:
            raise truncated("JPEG")
        return size


def _png(data: bytes) -> tuple[int, int]:
    with reading(without_metadata(data), "PNG") as stream, PngImagePlugin.PngImageFile(stream) as image:
        size = _checked_size(image)
        image.verify()
        return size


def without_metadata(png: bytes, keep: tuple[bytes, ...] = ()) -> bytes:
    """Pillow refuses a PNG for a large or damaged profile or comment, where other decoders skip it."""
    kept, start = bytearray(png[:_PNG_SIGNATURE_BYTES]), _PNG_SIGNATURE_BYTES
    while (end := start + _PNG_CHUNK_OVERHEAD + int.from_bytes(png[start : start + 4])) <= len(png):
        name = png[start + 4 : start + 8]
        if not name[:1].islower() or name in keep:
            kept += png[start:end]
        if name == b"IEND":
            return bytes(kept)
        start = end
    raise truncated("PNG")


def _webp(data: bytes) -> tuple[int, int]:
    if len(data) < 8 + int.from_bytes(data[4:8], "little"):
        raise truncated("WebP image")
    with reading(data, "WebP image") as stream, WebPImagePlugin.WebPImageFile(stream) as image:
        return _checked_size(image)


def _checked_size(image: ImageFile.ImageFile) -> tuple[int, int]:
    if max(image.size) > MAX_SIDE:
        reason = f"the image is {image.width} by {image.height} pixels; the limit is {MAX_SIDE} by {MAX_SIDE}"
        raise Unusable(reason, "limit_exceeded")
    return image.size
