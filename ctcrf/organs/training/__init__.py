"""Making organ models from labelled scans. Only `network` needs PyTorch."""
