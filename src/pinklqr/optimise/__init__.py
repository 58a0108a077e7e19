"""The search for gains: the best one under noise, in the steady state, and by default."""
