"""The measure of cases: a target answers them, a grader checks the answers, and a rule compares two versions.

What it leaves in the ledger is enough to draw every view and recompute every verdict, without the case file.
"""
