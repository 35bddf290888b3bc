"""The judge that a name stands for."""

import os
from pathlib import Path

from chidu.core.errors import ChiduError
from chidu.core.findings import Judge
from chidu.judges.keyless import LocalJudge, RulesJudge


def choose_judge(judge: str | Judge, model_dir: str | os.PathLike[str] | None) -> Judge:
    if not isinstance(judge, str):
        return judge
    if judge == "rules":
        return RulesJudge()
    if judge == "local":
        folder = model_dir or os.environ.get("CHIDU_MODEL_DIR")
        return LocalJudge(Path(folder).expanduser() if folder else None)
    raise ChiduError(f"There is no judge {judge!r}. Known: local, rules.")
