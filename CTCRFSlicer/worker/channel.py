"""Messages over a pipe. Arrays travel beside the pickle, straight from and into their own memory."""

import pickle
from typing import IO, Any

import numpy as np

PIPE_BYTES = 2**20


def send(message: Any, pipe: IO[bytes]) -> None:
    """Write one message."""
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
    pickle.dump((body, [buffer.raw().nbytes for buffer in buffers]), pipe)
    for buffer in buffers:
        pipe.write(buffer.raw())
    pipe.flush()


def receive(pipe: Any) -> Any:
    """Read one message. Raises EOFError if the other side has gone."""
    body, sizes = pickle.load(pipe)
    buffers = [np.empty(size, np.uint8) for size in sizes]
    if any(pipe.readinto(buffer) != len(buffer) for buffer in buffers):
        raise EOFError
    return pickle.loads(body, buffers=buffers)
