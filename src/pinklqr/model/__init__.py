"""The problem, its plants, the closed loop, and LQR."""
