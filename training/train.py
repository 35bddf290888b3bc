"""Rebuild every trained file of the keyless judges: the phrase model, the two adapters and the calibration.

    make weights DATA=FOLDER

FOLDER holds the public sets that docs/benchmarks.md credits. A stopped run resumes from its last checkpoint.
"""

import argparse
import json
import shutil
from pathlib import Path

from calibrate import calibrate, collect
from train_adapter import PROSE, TOOLS, train_adapter
from train_phrases import train_phrases

from chidu.judges.keyless.model_files import ADAPTER, TOOLS_ADAPTER, locate
from chidu.judges.keyless.network import Network

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path, default=Path(".tools/checkpoints"), help="empty it to start afresh")
    parser.add_argument("--steps", type=int, help="stop early, to try the script")
    parser.add_argument("--keep-prose", action="store_true", help="keep the adapter for prose as it is")
    args = parser.parse_args()
    train_phrases(args.folder)
    if not args.keep_prose:
        shutil.copyfile(train_adapter(PROSE, None, args.folder, args.work, args.steps), ADAPTER)
    shutil.copyfile(train_adapter(TOOLS, ADAPTER, args.folder, args.work, args.steps), TOOLS_ADAPTER)
    features = collect(args.folder, Network(locate(None)))
    (args.work / "features.json").write_text(json.dumps(features))  # Slow to collect, and enough to try another fit.
    calibrate(features)
