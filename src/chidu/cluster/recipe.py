"""What a worker needs to make the app that the client has, and to notice when it would make another."""

import os
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cloudpickle

from chidu.core.errors import ChiduError
from chidu.core.user_code import describe
from chidu.targets.identity import Project, file_digest
from chidu.targets.target import Target
from chidu.tracing.finishing import Masking


@dataclass(frozen=True)
class Recipe:
    """Paths are relative to the working folder, so a worker may have its copy of the project elsewhere."""

    folder: Path
    import_paths: tuple[str, ...]
    modules: dict[str, str]
    other_files: dict[str, str]
    own_module: str | None
    """The digest of the target's module, which may be installed and so lie outside the project."""
    pickled: bytes

    @classmethod
    def of(cls, target: Target, project: Project) -> Self:
        try:
            pickled = cloudpickle.dumps((target.again, Masking.hook))
        except Exception as error:
            raise ChiduError(
                f"The target {target.name}{' or the tracing mask' if Masking.hook else ''} cannot be sent to the "
                f"workers ({describe(error)}). Make it a function in a module, which each worker can import."
            ) from None
        inside = [path for entry in sys.path if project.holds(path := Path(entry).resolve())]
        modules, others = (
            {os.path.relpath(file): file_digest(file) for file in files} for files in project.files_to_compare()
        )
        own_module = file_digest(target.module_file) if target.is_imported and target.module_file else None
        return cls(Path.cwd(), tuple(map(os.path.relpath, inside)), modules, others, own_module, pickled)

    def make(self) -> tuple[Target, list[str]]:
        """In a process of the app's own. Also gives the files that differ here, and may or may not be the app's."""
        if self.folder.is_dir():
            os.chdir(self.folder)
        sys.path[:0] = [str(Path(path).resolve()) for path in self.import_paths]
        if module := next(iter(_differing(self.modules)), None):
            raise _another_app(module)
        others = _differing(self.other_files)
        try:
            make_target, mask = pickle.loads(self.pickled)
        except Exception as error:
            raise ChiduError(f"Loading the target in {Path.cwd()} failed with {describe(error)}") from None
        target: Target = make_target()
        Masking.hook = mask  # After the app's import, which may have set one that the client's script then replaced.
        if self.own_module and target.module_file and file_digest(target.module_file) != self.own_module:
            raise _another_app(str(target.module_file))
        return target, others


def _differing(digests: dict[str, str]) -> list[str]:
    """A file that is absent is no difference: an app that needs it fails in plain sight."""
    return [file for file, digest in digests.items() if Path(file).is_file() and file_digest(Path(file)) != digest]


def _another_app(file: str) -> ChiduError:
    return ChiduError(f"{Path(file).resolve()} differs from the client's, so another app would answer. Update it.")
