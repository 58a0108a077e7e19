"""Files: matrices and demonstrations from users, and stored results."""
