# What a policy gradient learns on the paper's double integrator, and how fast.
systems:
  double_integrator:
    G: [[1, 0.1], [0, 1]]
    H: [0.005, 0.1]
    state_names: [position, velocity]
    action_names: [acceleration]

learned_grid: true
learning_paths: true
learning_speed:
  sweep: {beta: [0, 0.5, 1, 1.5, 2]}
  batches: [4, 16, 64]

spectra: false
trajectories: false
cost_grid: false
gain_grid: false
cost_split: false
