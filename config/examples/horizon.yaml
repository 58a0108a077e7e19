# What the best gain saves as episodes grow longer, in the setting of the paper's Fig. 5.
systems:
  double_integrator:
    G: [[1, 0.1], [0, 1]]
    H: [0.005, 0.1]
    state_names: [position, velocity]
    action_names: [acceleration]

long_run:
  horizons: [10, 30, 100, 300, 999, 3000]
  schemes:  # without a length, one draw lasts the episode, as in the paper
    β = 0: {beta: 0}
    β = 1: {beta: 1}
    β = 2: {beta: 2}
    β = 1, length 32: {beta: 1, length: 32}

spectra: false
trajectories: false
cost_grid: false
gain_grid: false
cost_split: false
