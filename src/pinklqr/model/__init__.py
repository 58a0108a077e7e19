"""The problem, the closed loop and its Lyapunov recursion, and the Riccati equation."""
