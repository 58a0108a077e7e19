"""What the audit holds results against. Each experiment names its own checks."""
