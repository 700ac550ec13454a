"""Choosing a subcommand, and turning errors into one line and an exit status."""

import argparse
import atexit
import gc
import io
import signal
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import NoReturn, TypeAlias

from ctcrf import __version__
from ctcrf.errors import Cancelled, InputError

Commands: TypeAlias = Mapping[str, tuple[str, "str | Commands"]]
COMMANDS: Commands = {
    "demo": ("run both jobs on a generated phantom, and draw the result", "demo"),
    "bone": ("segment bone and metal", "bone"),
    "organs": ("segment liver, kidneys, gallbladder and spleen", "organs"),
    "attenuation": ("make bone-aware attenuation maps, and correct a PET", "attenuation"),
    "batch": ("run a job over a folder or a table of cases", "batch"),
    "train": (
        "learn a model from labelled scans",
        {"bone": ("learn a bone model", "bone_train"), "organs": ("learn an organ model", "organs_train")},
    ),
    "evaluate": (
        "measure accuracy on labelled scans",
        {
            "bone": ("measure the bone methods", "bone_evaluate"),
            "organs": ("measure the organ methods", "organs_evaluate"),
        },
    ),
}
"""Each command's summary, with its module in this package or its own subcommands."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Return 0, or 1 for input that cannot be used, or 130 if it was interrupted."""
    words = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog="ctcrf", description="Segment bone and abdominal organs in CT, on any CPU.")
    parser.add_argument("--version", action="version", version=f"ctcrf {__version__}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A name may have letters that the console lacks.
    atexit.register(gc.freeze)  # Skips the last collection, a third of a second once numba is loaded.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
    try:
        _add_commands(parser, COMMANDS, words)
        args = parser.parse_args(words or ["--help"])
        args.run(args)
    except InputError as error:
        return _fail(str(error), 1)
    except MemoryError:
        return _fail("Out of memory. Close other programs, crop the scan or use a larger machine.", 1)
    except (KeyboardInterrupt, Cancelled):
        return _fail("Interrupted. No file is left half written.", 130)
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _add_commands(parser: argparse.ArgumentParser, commands: Commands, words: Sequence[str]) -> None:
    """List all commands, but import only the one that `words` choose, so that help comes at once."""
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (summary, target) in commands.items():
        child = choices.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if not words or words[0] != name:
            continue
        if isinstance(target, str):
            module = import_module(f"ctcrf.cli.{target}")
            module.configure(child)
            child.set_defaults(run=module.run)
        else:
            _add_commands(child, target, words[1:])


def _fail(message: str, status: int) -> int:
    print(f"ctcrf: {' '.join(message.splitlines())}", file=sys.stderr)
    return status
