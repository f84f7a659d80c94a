"""Uploaded files, in the form that the import service takes."""

from collections.abc import Sequence
from functools import partial

from django.core.files.uploadedfile import UploadedFile

from seatrial.core.errors import Invalid
from seatrial.inventory.formats.file_reader import MAX_BYTES
from seatrial.inventory.services.file_imports import File


def to_import(uploads: Sequence["UploadedFile[bytes]"], paths: Sequence[str] = ()) -> list[File]:
    """`paths`, if given, stand for the uploads' own names."""
    if paths and len(paths) != len(uploads):
        raise Invalid("Give a path for each file, or for none.")
    names = paths or [upload.name or "" for upload in uploads]
    return [
        (name, partial(upload.read, MAX_BYTES + 1))
        for name, upload in zip(names, uploads, strict=True)
    ]
