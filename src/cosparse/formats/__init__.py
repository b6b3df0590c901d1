"""Users' files to and from arrays, with their metadata. One module a format; no numerics."""

from .document import Document
from .image import Image
from .memory import check_memory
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
from .table import CsvOptions
from .writing import prepare, target_format, write

__all__ = [
    "SUFFIXES",
    "UNFINISHED",
    "CsvOptions",
    "Document",
    "Image",
    "check_memory",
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
