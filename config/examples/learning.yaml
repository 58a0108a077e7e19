# What a policy gradient learns on the paper's double integrator, and how fast it learns.
systems:
  double_integrator:
    G: [[1, 0.1], [0, 1]]
    H: [0.005, 0.1]
    state_names: [position, velocity]
    action_names: [acceleration]
  softer noise:
    G: [[1, 0.1], [0, 1]]
    H: [0.005, 0.1]
    noise: {sigma: 0.3}
  random:
    random: {states: 4, actions: 2, seed: 0}

learned_grid: {systems: [double_integrator]}
learning_paths: {systems: [double_integrator]}
learning_speed:
  sweep: {beta: [0, 0.5, 1, 1.5, 2]}
  batches: [4, 16, 64]
  episodes: 2048

spectra: false
trajectories: false
cost_grid: false
gain_grid: false
cost_split: false
