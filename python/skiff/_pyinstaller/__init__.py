"""Tells PyInstaller where Skiff's hook is."""

from pathlib import Path


def hook_folders() -> list[str]:
    return [str(Path(__file__).parent)]
