"""The typed values that studies are made of: numbers, matrices, noises and systems."""
