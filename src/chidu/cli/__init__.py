"""The command line. A command imports its machinery when it runs, so that `--help` is quick."""

from chidu.cli.app import main

__all__ = ["main"]
