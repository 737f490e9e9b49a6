"""The time and the memory of `oplbench run` on a large simulated experiment of four arms."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from peers import experiments

CAMPAIGN = """\
datasets:
  - {name: large, adapter: log-table, path: log.csv, action: arm, reward: reward,
     propensity: 0.25, control: control}
algorithms: [logger, constant, auto]
seeds: 1
"""


def memory_of(process):
    """Of it and all its children, with shared pages counted once."""
    try:
        return sum(x.memory_full_info().pss for x in [process, *process.children(recursive=True)])
    except psutil.Error:
        return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    given, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        log = experiments.simulated("a segment", given.rows, 0).drop(columns="p")
        log.to_csv(Path(folder, "log.csv"), index=False)
        Path(folder, "large.yaml").write_text(CAMPAIGN)
        command = [sys.executable, "-m", "oplbench", "run", "large.yaml", *flags]
        start, peak, run = time.perf_counter(), 0, psutil.Popen(command, cwd=folder)
        while run.poll() is None:
            peak = max(peak, memory_of(run))
            time.sleep(1)
        if run.returncode:
            raise subprocess.CalledProcessError(run.returncode, command)
    print(f"{time.perf_counter() - start:.0f} s, and at most {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
