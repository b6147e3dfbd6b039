"""Print the total of one column of a CSV file, then how many rows were skipped."""

import argparse
import csv
import sys

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--column", required=True, help="the column to add up")
parser.add_argument("file")
arguments = parser.parse_args()

total, skipped = 0.0, 0
with open(arguments.file, newline="", encoding="utf-8-sig") as handle:  # noqa: PTH123
    rows = csv.DictReader(handle)
    if arguments.column not in (rows.fieldnames or ()):
        sys.exit(f"There is no column {arguments.column}.")
    for row in rows:
        try:
            total += float(row[arguments.column])
        except (TypeError, ValueError):
            skipped += 1
print(f"total: {total:g}\nskipped: {skipped}")
