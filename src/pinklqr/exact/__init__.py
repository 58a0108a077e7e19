"""Exact costs, variances, covariances and risks, from one evaluator per family of noise."""
