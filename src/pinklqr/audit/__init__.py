"""The tables over all of a study's results: the verdicts, and the paper's claims."""
