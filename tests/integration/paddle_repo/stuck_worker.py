"""A worker that hangs, as one does when a collective never completes."""

import os
import signal
from pathlib import Path

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    rank = os.environ["PADDLE_TRAINER_ID"]
    Path(f"worker-{rank}").write_text(f"{os.getpid()} {os.getsid(0)} {os.getsid(os.getppid())}\n")
    signal.pause()
