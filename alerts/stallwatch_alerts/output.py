"""Writes a set of generated files: all of them, or none."""

import contextlib
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import click


def write_files(directory: Path, files: Mapping[str, str]) -> None:
    """Write `files`, keyed by relative path, under `directory`. Other files there are kept."""
    try:
        with contextlib.ExitStack() as undo:
            _make_directory(directory, undo)
            # Staged on the same file system, so that a reader never sees half a file.
            staging = Path(tempfile.mkdtemp(prefix=".stallwatch-", dir=directory))
            undo.callback(shutil.rmtree, staging)
            for index, text in enumerate(files.values()):
                (staging / str(index)).write_bytes(text.encode())
            for index, name in enumerate(files):
                _replace(directory / name, staging / str(index), undo)
            undo.pop_all()
            shutil.rmtree(staging)
    except OSError as error:
        path = error.filename2 or error.filename or directory
        raise click.ClickException(f"cannot write {path}: {error.strerror}") from error


def _make_directory(directory: Path, undo: contextlib.ExitStack) -> None:
    for path in (*reversed(directory.parents), directory):
        if not path.is_dir():
            path.mkdir()
            undo.callback(path.rmdir)


def _replace(target: Path, staged: Path, undo: contextlib.ExitStack) -> None:
    _make_directory(target.parent, undo)
    if target.exists():
        backup = staged.with_suffix(".old")
        shutil.copy2(target, backup)
        shutil.copymode(target, staged)
        staged.replace(target)
        undo.callback(backup.replace, target)
    else:
        staged.replace(target)
        undo.callback(target.unlink)
