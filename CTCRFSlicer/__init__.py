"""What the two Slicer modules share. `worker` runs in a process of its own, the rest inside Slicer."""
