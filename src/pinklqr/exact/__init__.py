"""Exact costs, spreads and covariances, from one evaluator per family of noise."""
