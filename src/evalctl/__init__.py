"""A recorder of 20 task outcomes, on the standard library alone.

It runs after every task, so it imports nothing slow: no `typing`, `pathlib`, `dataclasses` or `argparse`.
"""
