"""The Windows icon, drawn from the wizard's own."""

import struct
from pathlib import Path

from PySide6.QtCore import QBuffer, QIODevice, Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

SIZES = (16, 20, 24, 32, 40, 48, 64, 256)
_HEADER, _ENTRY = struct.Struct("<HHH"), struct.Struct("<BBBBHHII")


def ico(svg: Path) -> bytes:
    """Qt writes only one size to a file, and Windows would blur the rest."""
    pictures = [_png(svg, size) for size in SIZES]
    parts = [_HEADER.pack(0, 1, len(SIZES))]
    offset = _HEADER.size + _ENTRY.size * len(SIZES)
    for size, picture in zip(SIZES, pictures, strict=True):
        parts.append(_ENTRY.pack(size % 256, size % 256, 0, 0, 1, 32, len(picture), offset))
        offset += len(picture)
    return b"".join(parts + pictures)


def _png(svg: Path, size: int) -> bytes:
    image = QImage(size, size, QImage.Format.Format_ARGB32)
    image.fill(Qt.GlobalColor.transparent)
    with QPainter(image) as painter:
        QSvgRenderer(svg.read_bytes()).render(painter)
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    image.save(buffer, "PNG")
    return bytes(buffer.data().data())
