"""The process in which Ray and Tune run. Its working folder is its scratch space."""

import os
import shutil
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

import ray

from oplbench.harness.cluster.environment import init_arguments
from oplbench.harness.cluster.processes import end_session
from oplbench.harness.cluster.tuning import run_tune


def main() -> None:
    scratch, client = Path.cwd(), Connection(int(sys.argv[1]))
    os.set_inheritable(client.fileno(), False)
    threading.Thread(target=_follow_client, args=(scratch,), daemon=True).start()
    try:
        ray.init(**init_arguments(client.recv(), scratch))
        run_tune(client, scratch)
    except Exception:
        traceback.print_exc()
    _leave(scratch)


def _follow_client(scratch: Path) -> None:
    """The client holds our standard input open, so it ends when the client does, however."""
    os.read(0, 1)
    _leave(scratch)


def _leave(scratch: Path) -> NoReturn:
    end_session(os.getpid())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)
