"""Makes the simulated Charades features, and a validation split of Charades-STA, under `runs/data`."""

import subprocess
import sys
import zlib
from pathlib import Path

from whenabouts.labels.readers import read_rows
from whenabouts.labels.readers.durations import with_listed_durations
from whenabouts.labels.writers import write_rows

ROOT = Path(__file__).resolve().parents[1]
SHARED, OUT = ROOT.parent / "shared", ROOT / "runs" / "data"
LABELS = SHARED / "data" / "benchmarks" / "charades-sta"


def prepare_charades() -> None:
    """Charades-STA has no validation rows, so a tenth of its training videos become those."""
    if (OUT / "charades-sta" / "test.jsonl").exists():
        return
    if not LABELS.exists():
        sys.exit(f"The benchmarks need the data in {SHARED}. docs/results.md describes it.")
    subprocess.run([sys.executable, SHARED / "tools" / "simulate_charades.py", OUT / "simulated"], check=True)
    train, test = (
        with_listed_durations(read_rows(LABELS / "glance" / f"charades_sta_{s}.txt"), [LABELS / f"Charades_v1_{s}.csv"])
        for s in ("train", "test")
    )
    held_out = {row.video for row in train if zlib.crc32(row.video.encode()) % 10 == 0}
    write_rows([row for row in train if row.video not in held_out], OUT / "charades-sta" / "train.jsonl")
    write_rows([row for row in train if row.video in held_out], OUT / "charades-sta" / "val.jsonl")
    write_rows(test, OUT / "charades-sta" / "test.jsonl")


if __name__ == "__main__":
    prepare_charades()
