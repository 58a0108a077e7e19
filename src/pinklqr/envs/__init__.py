"""Gymnasium environments and their copies, and our noise in training libraries."""
