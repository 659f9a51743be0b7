"""Seconds that the quick commands take, each in a new process."""

import subprocess
import sys
from statistics import median

from common import generated, options, timed


def main():
    args = options(__doc__).parse_args()
    for arguments in (["--help"], ["info", generated(args.folder, 100_000, args.seed)]):
        command = [sys.executable, "-m", "napari_histograph", *arguments]
        runs = [timed(subprocess.check_output, command)[1] for _ in range(5)]
        print(f"histograph {arguments[0]}: {median(runs):.2f} s")


if __name__ == "__main__":
    main()
