"""A module per experiment, of the same name, whose `checks(evidence)` yields the findings.

A check imports nothing from outside the audit, so that it cannot inherit a mistake.
"""
