"""Asking git about a folder."""

import os
import subprocess
from pathlib import Path


def git(folder: Path, *arguments: str) -> str:
    """Empty outside a checkout, or without git."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    except OSError:
        return ""
    return os.fsdecode(done.stdout) if done.returncode == 0 else ""


def head_commit(folder: Path) -> str | None:
    return git(folder, "rev-parse", "--verify", "-q", "HEAD").strip() or None
