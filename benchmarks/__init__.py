"""Time and memory of every feature beside its peers. Run `python run.py benchmark --help`."""
