"""Evaluation sets in and out of files."""

from chidu.datasets.diff import ChangedCase, DatasetDiff, diff_cases
from chidu.datasets.formats import SUFFIXES
from chidu.datasets.reading import read_cases
from chidu.datasets.tables import write_table
from chidu.datasets.writing import write_cases

__all__ = ["SUFFIXES", "ChangedCase", "DatasetDiff", "diff_cases", "read_cases", "write_cases", "write_table"]
