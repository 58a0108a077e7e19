"""The audit: a study's stored results, held against independent evidence.

reference/   the mathematics a second time, sharing no code with the library
evidence     a stored result, with the reference applied to its problem and noise
findings     the ways to compare two values, and the verdict that follows
checks/      what is compared, in a module per experiment
gains        the checks of gains that several experiments share
risks        the checks of the risks that any result with limits carries
verdicts     the table of all checks, which `gate` turns into the run's exit status
claims       the table of the paper's claims
"""
