"""Skiff's benchmarks. Run `python -m bench --help` in the root of the checkout."""
