"""The command line. Its modules import NumPy and the rest only when a command runs, so help is quick."""

import gc
import os
import signal
import threading

from ..atomic import drafts_discarded
from . import terminal
from .app import run

_SIGNALS = signal.SIGINT, signal.SIGTERM


def main() -> int:
    """Run the command on another thread, so that this one can always answer Ctrl-C at once."""
    status = [1]
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    worker = threading.Thread(target=lambda: status.append(run()), daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(0.1)
    gc.freeze()  # Collecting the libraries' objects at exit would take longer than a small file does.
    return status[-1]


def _stop(number: int, _: object) -> None:
    for each in _SIGNALS:  # A second signal ends the process at once.
        signal.signal(each, signal.SIG_DFL)
    with drafts_discarded():
        terminal.say_interrupted()
        # Ending by the signal itself tells a shell to stop the loop that it runs us in.
        if os.name == "posix":
            signal.raise_signal(number)
        os._exit(128 + number)
