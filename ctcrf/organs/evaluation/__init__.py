"""Measuring the organ methods on labelled scans, and printing the results as Markdown tables."""
