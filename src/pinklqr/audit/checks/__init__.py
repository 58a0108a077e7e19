"""What is compared, by subject. `check_NAME(evidence)` yields the findings on experiment NAME.

A check imports nothing from outside the audit, so that it cannot inherit a mistake.
"""
