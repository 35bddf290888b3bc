"""Rebuild every trained file of the keyless judges: the phrase model, the adapter and the calibration.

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

from chidu.judges.keyless.model_files import ADAPTER, locate
from chidu.judges.keyless.network import Network

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path, default=Path(".tools/checkpoints"), help="empty it to start afresh")
    parser.add_argument("--steps", type=int, help="stop early, to try the script")
    parser.add_argument("--after-prose", type=Path, metavar="ADAPTER", help="skip the first stage, and start from this")
    args = parser.parse_args()
    if not (first := args.after_prose):
        train_phrases(args.folder)
        first = train_adapter(PROSE, None, args.folder, args.work, args.steps)
    shutil.copyfile(train_adapter(TOOLS, first, args.folder, args.work, args.steps), ADAPTER)
    features = collect(args.folder, Network(locate(None)))
    (args.work / "features.json").write_text(json.dumps(features))  # Slow to collect, and enough to try another fit.
    calibrate(features)
