"""Making a bone model: training scans, the network, and the classifiers."""
