"""Users' files to and from arrays, with their metadata. One module a format; no numerics."""

from .document import Document, FormatOptions
from .image import Image, check_memory
from .registry import (
    SUFFIXES,
    UNFINISHED,
    format_of,
    group_files,
    is_readable,
    is_store,
    open_document,
    suffix_of,
)
from .writing import check_replaceable, prepare, target_format, write

__all__ = [
    "SUFFIXES",
    "UNFINISHED",
    "Document",
    "FormatOptions",
    "Image",
    "check_memory",
    "check_replaceable",
    "format_of",
    "group_files",
    "is_readable",
    "is_store",
    "open_document",
    "prepare",
    "suffix_of",
    "target_format",
    "write",
]
