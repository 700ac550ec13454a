"""The worker's loop. Slicer starts this file as a script, with the folder of packages as its argument.

Requests arrive on standard input and replies leave on standard output, both pickled, so no scan touches
the disk. The process ends as soon as its input closes, even in the middle of a task.
"""

import faulthandler
import os
import queue
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Generator
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any


def _private_channels() -> tuple[IO[bytes], IO[bytes]]:
    """Move the pipes out of reach of libraries that print, or that touch standard input as they load."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def _listen(receive: Callable[[], Any], inbox: "queue.SimpleQueue[Any]") -> None:
    try:
        while True:
            inbox.put(receive())
    except EOFError:
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def serve() -> None:
    """Run tasks one by one. A task is `function(state, progress, **arguments)` in a module of this package.

    `state` holds the scan and what tasks have computed from it. A request that brings a scan resets it.
    A task may yield its result in parts, which Slicer gets as one list.
    """
    from ctcrf.errors import InputError
    from CTCRFSlicer.worker import channel

    requests, replies = _private_channels()
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(partial(channel.receive, requests), inbox), daemon=True).start()
    replying = threading.Lock()

    def reply(kind: str, content: Any) -> None:
        with replying:
            channel.send((kind, content), replies)

    def answer(result: Any) -> None:
        if isinstance(result, Generator):
            deque(map(partial(reply, "part"), result), maxlen=0)  # Holds no part while the next is made.
            reply("parts", None)
        else:
            reply("result", result)

    state = SimpleNamespace()
    while True:
        task, scan, arguments = inbox.get()
        if scan is not None:
            state = SimpleNamespace(scan=scan, settings=None)
        module, _, name = task.rpartition(".")
        try:
            function = getattr(import_module(f"CTCRFSlicer.worker.{module}"), name)
            answer(function(state, lambda *report: reply("progress", report), **arguments))
        except InputError as error:
            reply("refused", str(error))
        except MemoryError:
            reply("refused", "There is not enough memory. Close other programs, or crop the scan.")
        except Exception as error:
            reply("failed", (f"{type(error).__name__}: {error}", traceback.format_exc()))


if __name__ == "__main__":
    faulthandler.enable()
    # The first entry is this script's folder, whose file names must not hide real packages.
    sys.path[:1] = [sys.argv[1], str(Path(__file__).resolve().parents[2])]
    serve()
