"""On-policy learning under exploration noise: its mean step, where that rests, and real runs."""
