"""Every figure of docs/performance.md that concerns a whole slide, in about an hour."""

import os
import subprocess
import sys
from pathlib import Path

from common import options

WITH_A_WINDOW = ["stalls", "reviewing", "routes"]
PARTS = ["extraction", "overhead", "encoders", "large_slide", *WITH_A_WINDOW]
# Hold torch and its libraries, ours and the peers', to what an older processor has.
AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}


def main():
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--avx2", action="store_true", help="use no AVX-512, and so no bfloat16")
    args = parser.parse_args()

    args.folder.mkdir(exist_ok=True)
    shared = ["--seed", str(args.seed), "--device", args.device, "--folder", args.folder]
    for part in args.only:
        print(f"\n{part}", flush=True)
        command = [sys.executable, "-u", Path(__file__).with_name(f"{part}.py"), *shared]
        if part in WITH_A_WINDOW and sys.platform == "linux" and not os.environ.get("DISPLAY"):
            command = ["xvfb-run", "--auto-servernum", "-s", "-screen 0 1600x1000x24", *command]
        subprocess.run(command, check=True, env=os.environ | (AVX2 if args.avx2 else {}))


if __name__ == "__main__":
    main()
