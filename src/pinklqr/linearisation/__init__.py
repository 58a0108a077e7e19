"""A task as a linear problem, and the real episodes that test that model."""
