"""Paths that mean the same from the project's root and from its notebooks/ folder."""

from os import PathLike
from pathlib import Path


def locate(path: str | PathLike[str]) -> Path:
    """papermill runs in the caller's folder; JupyterLab and nbval run in the notebook's."""
    path, here = Path(path).expanduser(), Path.cwd()
    if here.name != "notebooks" or path.is_absolute() or path.exists():
        return path
    top = path.parts[0]
    from_root = (here.parent / path).exists() or (not Path(top).exists() and (here.parent / top).exists())
    return here.parent / path if from_root or top == "outputs" else path
