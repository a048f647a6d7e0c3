"""Measures what `agree` takes to compare two arrays of 1 GB, beside NumPy. Exits 1 if it needs 300 MB or more.

    python benchmarks/judging.py

It needs NumPy, 5 GB in the temporary folder, and 6 GB of memory for the peer.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from local import TIPC, in_turns

MOST_MEGABYTES = 300
# Every value differs a little, so that no block is passed over as equal.
WRITE = """
import numpy as np
values = np.random.default_rng(0).random((16384, 16384), np.float32)
np.save("golden.npy", values)
np.savez("golden.npz", values)
values += 1e-4
np.save("out.npy", values)
np.savez("out.npz", values)
np.save("fortran.npy", np.asfortranarray(values))
"""
PEER = """
import numpy as np, sys
one, other = (each if path.endswith("npy") else each["arr_0"] for path in sys.argv[1:] for each in [np.load(path)])
sys.exit(not np.allclose(one, other, atol=1e-3))
"""
CASES = {
    ".npy": ("out.npy", "golden.npy"),
    ".npy, one in Fortran order": ("fortran.npy", "golden.npy"),
    ".npz": ("out.npz", "golden.npz"),
}


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        # In a process of its own, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, "-c", WRITE], check=True)
        for what, (file, golden) in CASES.items():
            agree = f'{{ file = "{file}", with = "{golden}", atol = 1e-3 }}'
            Path("m.toml").write_text(f'[steps.s]\nrun = "touch {file}"\nagree = [{agree}]\n')
            ours, peer = in_turns(1, [TIPC, "run", "m.toml"], [sys.executable, "-c", PEER, file, golden])
            missed |= ours.megabytes >= MOST_MEGABYTES
            print(
                f"{what}: {ours.megabytes:,.0f} MB and {ours.seconds:.1f} s; "
                f"numpy.allclose {peer.megabytes:,.0f} MB and {peer.seconds:.1f} s; "
                f"ratios {ours.megabytes / peer.megabytes:.3f} and {ours.seconds / peer.seconds:.2f}",
                flush=True,
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
