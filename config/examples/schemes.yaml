# Every exploration scheme at equal power, under state feedback and under PD control.
systems:
  double_integrator:
    G: [[1, 0.1], [0, 1]]
    H: [0.005, 0.1]
    state_names: [position, velocity]
    action_names: [acceleration]
    s0_mean: [0.5, 0.5]
  pd_control:
    G: [[1, 0.1], [0, 1]]
    H: [0.005, 0.1]
    pd: {position: [1, 0], dt: 0.1}
    K: [0.917, 1.636]  # Kp and Kd
    state_names: [position, velocity]
    action_names: [acceleration]
    s0_mean: [0.5, 0.5]

comparison:
  power: 0.02
  schemes:
    white: {kind: white}
    pink: {kind: colored, beta: 1}
    red: {kind: colored, beta: 2}
    pink as in PPO: {kind: colored, beta: 1, length: 1024, run_on: true}
    Ornstein–Uhlenbeck: {kind: ou}
    own spectrum: {kind: gaussian, spectrum: [0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0]}
    fading white: {kind: white, schedule: [1, 0]}
    parameter, per episode: {kind: parameter}
    gSDE, every 4 steps: {kind: parameter, resample_every: 4}
    state-dependent σ: {kind: parameter, resample_every: 1}

spectra: false
trajectories: false
cost_grid: false
gain_grid: false
cost_split: false
