"""Measuring a bone model: `ctcrf evaluate bone`."""
