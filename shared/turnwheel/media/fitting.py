"""Making an ordinary picture into a file that every provider takes."""

import io
import math
from collections.abc import Iterator

from PIL import (
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    ImageFile,
    ImageOps,
    ImageSequence,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from turnwheel.media import images
from turnwheel.media.reading import Unusable, reading

#: Room for the largest phone cameras, at 200 megapixels.
MAX_SOURCE_PIXELS = 256_000_000
MAX_SCANNED_PAGES = 100

# Under the limit for one image, so that a request has room for as many as it may hold.
_TARGET_BYTES = 2 * 1024 * 1024
# Providers scale anything larger down.
_TARGET_PIXELS = 16_000_000
_PAGE_PIXELS = 4_000_000
_PAGE_DPI = 200
_JPEG_QUALITY = 85
_CPU_SECONDS = 60
_PHOTO_FORMATS = ("JPEG", "HEIC", "AVIF")
_OPENERS: dict[str, type[ImageFile.ImageFile]] = {
    "BMP": BmpImagePlugin.BmpImageFile,
    "GIF": GifImagePlugin.GifImageFile,
    "JPEG": JpegImagePlugin.JpegImageFile,
    "PNG": PngImagePlugin.PngImageFile,
    "TIFF": TiffImagePlugin.TiffImageFile,
    "WEBP": WebPImagePlugin.WebPImageFile,
}
_SUBFILE_TYPE, _IS_THUMBNAIL = 254, 1


def fitted(data: bytes, format: str, *, as_pdf: bool = False) -> bytes:
    """An upright JPEG or PNG within the bounds. A TIFF of several pages gives a PDF, so that none is lost."""
    with reading(data, f"{format} image", _CPU_SECONDS) as stream, _open(stream, format) as source:
        if format == "TIFF" and (_page_count(source) > 1 or as_pdf):
            return _pdf([_page(frame) for frame in _pages(source)])
        picture = _upright(next(_pages(source)) if format == "TIFF" else source, _TARGET_PIXELS)
        # Lossless where it is small enough, as JPEG blurs the text of screenshots and scans.
        if format not in _PHOTO_FORMATS and len(png := _saved(picture, "PNG")) <= _TARGET_BYTES:
            return png
        return _jpeg(_opaque(picture))


def _open(stream: io.BytesIO, format: str) -> ImageFile.ImageFile:
    if format == "HEIC":
        try:
            from pillow_heif import HeifImageFile
        except ImportError:
            raise Unusable("the file is a HEIC image; to convert it, `pip install pillow-heif`") from None
        return HeifImageFile(stream)  # type: ignore[no-untyped-call]
    if format == "AVIF":
        from PIL.AvifImagePlugin import AvifImageFile

        return AvifImageFile(stream)
    if format == "PNG":
        # These two chunks hold its transparency and its orientation.
        stream = io.BytesIO(images.without_metadata(stream.getvalue(), keep=(b"tRNS", b"eXIf")))
    return _OPENERS[format](stream)


def _pages(tiff: Image.Image) -> Iterator[Image.Image]:
    for frame in ImageSequence.Iterator(tiff):
        if not frame.getexif().get(_SUBFILE_TYPE, 0) & _IS_THUMBNAIL:
            yield frame


def _page_count(tiff: Image.Image) -> int:
    count = 0
    for count, _ in enumerate(_pages(tiff), start=1):
        if count > MAX_SCANNED_PAGES:
            raise Unusable(f"the TIFF has over {MAX_SCANNED_PAGES} pages; save it as a PDF", "limit_exceeded")
    if not count:
        raise Unusable("the TIFF holds only a preview, as a camera's raw file does; export it as a JPEG")
    return count


def _page(frame: Image.Image) -> Image.Image:
    page = _opaque(_upright(frame, _PAGE_PIXELS))
    # One bit a pixel keeps a long scan small.
    return page.convert("1", dither=Image.Dither.NONE) if frame.mode == "1" else page


def _pdf(pages: list[Image.Image]) -> bytes:
    # The same scan must give the same bytes, or a repeated `request_id` would be a conflict.
    undated = {"creationDate": None, "modDate": None}
    return _saved(pages[0], "PDF", save_all=True, append_images=pages[1:], resolution=_PAGE_DPI, **undated)


def _upright(source: Image.Image, most_pixels: int) -> Image.Image:
    """The picture as a viewer shows it, scaled down if need be, and without its metadata."""
    if source.width * source.height > MAX_SOURCE_PIXELS:
        size, limit = f"{source.width} by {source.height}", MAX_SOURCE_PIXELS // 10**6
        raise Unusable(f"the image is {size} pixels; at most {limit} million can be scaled", "limit_exceeded")
    if source.format == "JPEG":
        source.draft(None, _within(source.size, most_pixels))  # Decodes a large photo at a fraction of it.
    across, down = source.info.get("dpi", (0, 0)) if source.format == "TIFF" else (0, 0)
    picture = _eight_bit(ImageOps.exif_transpose(source))
    width, height = picture.size
    if across > down > 0:  # A fax's pixels are taller than they are wide.
        height = round(height * across / down)
    picture = picture.resize(_within((width, height), most_pixels), Image.Resampling.LANCZOS, reducing_gap=3)
    picture.info = {}
    return picture


def _eight_bit(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        # `convert` would clip, and leave a 16-bit scan white.
        deep = picture.convert("F")
        brightest = max(deep.getextrema()) or 1
        return deep.point(lambda value: value * (255 / brightest)).convert("L")  # type: ignore[operator]
    if picture.has_transparency_data:
        return picture.convert("RGBA")
    return picture.convert("L" if picture.mode in ("1", "L") else "RGB")


def _within(size: tuple[int, int], most_pixels: float) -> tuple[int, int]:
    width, height = size
    scale = min(1, images.MAX_SIDE / max(size), math.sqrt(most_pixels / (width * height)))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _opaque(picture: Image.Image) -> Image.Image:
    if picture.mode != "RGBA":
        return picture
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


def _jpeg(picture: Image.Image) -> bytes:
    while len(jpeg := _saved(picture, "JPEG", quality=_JPEG_QUALITY)) > _TARGET_BYTES:
        pixels = picture.width * picture.height * 0.9 * _TARGET_BYTES / len(jpeg)
        picture = picture.resize(_within(picture.size, pixels), Image.Resampling.LANCZOS)
    return jpeg


def _saved(picture: Image.Image, format: str, **options: object) -> bytes:
    picture.save(file := io.BytesIO(), format, **options)
    return file.getvalue()
