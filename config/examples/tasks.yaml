# Four Gymnasium tasks, each against its real environment. It needs the extra pinklqr[tasks].
systems:
  pendulum:
    gymnasium: Pendulum-v1  # its reward is quadratic, and gives the cost
    s0_cov: 1e-4  # its resets cover the whole circle, so start near the top
  pole:
    gymnasium: InvertedPendulum-v5
    Q: 1  # its reward is constant
    R: 1
  double_pole:
    gymnasium: InvertedDoublePendulum-v5
  reacher:
    gymnasium: Reacher-v5
    Q: 1  # its reward is a distance
    R: 1

reality_check:
  sweep:
    beta: [0, 1, 2]
    sigma: [0.01, 0.03, 0.1, 0.2, 0.5]
  recommended: true  # adds each task's recommended β and σ to the sweep
  episodes: 256

spectra: false
trajectories: false
cost_grid: false
gain_grid: false
cost_split: false
