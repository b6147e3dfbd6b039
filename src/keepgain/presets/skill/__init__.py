"""An agent skill, measured against its frozen plan.

Each version also has an *audit*: the one sample without a case, with the findings of the checks that need no model.
"""
