"""The audit: a study's stored results, held against independent evidence.

reference/   the mathematics a second time, sharing no code with the library
evidence     a stored result, with the reference applied to its problem and noise
findings     the ways to compare two values, and the verdict that follows
checks/      what is compared, in a function per experiment
verdicts     the table of all checks, and the gate that turns it into the run's exit status
claims       the table of the paper's claims
"""
