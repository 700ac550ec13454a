"""The small networks: `runtime` runs them; `unet`, `patches` and `trainer` make them."""

from importlib.util import find_spec

from ctcrf.errors import InputError


def require_training_extra() -> None:
    """Refuse to go on without the packages that training a network needs."""
    if not (find_spec("torch") and find_spec("onnx")):
        raise InputError('Training a network needs PyTorch. In the checkout, run: pip install ".[train]"')
