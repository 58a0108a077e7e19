# Fig. 5 in the setting of the paper's text, which differs from that of its caption.
systems:
  double_integrator:
    G: [[1, 0.1], [0, 1]]
    H: [0.005, 0.1]
    state_names: [position, velocity]
    action_names: [acceleration]
    s0_mean: [0.5, 0.5]
    horizon: 32

spectra: false
trajectories: false
cost_grid: false
cost_split: false
