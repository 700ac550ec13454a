"""The small networks: `runtime` runs them; `unet`, `patches` and `trainer` make them."""
