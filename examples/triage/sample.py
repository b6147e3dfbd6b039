"""Print rows START to END of a fixed shuffle of the airline tweets, without repeated texts.

Usage: python sample.py Tweets.csv START END
"""

import csv
import random
import sys
from pathlib import Path

source, start, end = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
with Path(source).open(encoding="utf-8", newline="") as file:
    labels = {row["text"]: row["airline_sentiment"] for row in csv.DictReader(file)}
rows = sorted(labels.items())
random.Random(0).shuffle(rows)
csv.writer(sys.stdout, lineterminator="\n").writerows([("tweet", "sentiment"), *rows[start:end]])
