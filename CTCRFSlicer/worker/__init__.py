"""The process that runs `ctcrf` for Slicer. Nothing here imports `slicer` or `qt`."""
