"""Slicer without the application: its real MRML libraries under a strict imitation of its Qt layer."""
