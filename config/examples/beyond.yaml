# What the paper leaves open, on its double integrator and on the example systems.
# The other files in this folder derive those systems.
systems:
  double_integrator:
    G: [[1, 0.1], [0, 1]]
    H: [0.005, 0.1]
    state_names: [position, velocity]
    action_names: [acceleration]
    s0_mean: [0.5, 0.5]
    horizon: 30
  oscillator:
    continuous:
      A: [[0, 1], [-4, -0.4]]
      B: [0, 1]
      dt: 0.05
    Q: [4, 1]
    R: 0.1
    state_names: [position, velocity]
    action_names: [force]
    s0_mean: [1, 0]
    s0_cov: 0.01
    horizon: 100
  cart_pole:
    continuous:
      A: [[0, 1, 0, 0], [0, 0, -0.981, 0], [0, 0, 0, 1], [0, 0, 21.582, 0]]
      B: [0, 1, 0, -2]
      dt: 0.02
    Q: [1, 0.1, 10, 0.1]
    R: 0.1
    state_names: [position, velocity, angle, angular rate]
    action_names: [force]
    s0_mean: [0.5, 0, 0.1, 0]
    s0_cov: [0.01, 0.01, 0.001, 0.001]
    horizon: 200
  quadrotor:
    continuous:
      A:
        - [0, 0, 0, 1, 0, 0]
        - [0, 0, 0, 0, 1, 0]
        - [0, 0, 0, 0, 0, 1]
        - [0, 0, -9.81, 0, 0, 0]
        - [0, 0, 0, 0, 0, 0]
        - [0, 0, 0, 0, 0, 0]
      B: [[0, 0], [0, 0], [0, 0], [0, 0], [2, 2], [40, -40]]
      dt: 0.05
    Q: [10, 10, 1, 1, 1, 0.1]
    R: 1
    state_names: [x, z, tilt, x rate, z rate, tilt rate]
    action_names: [right thrust, left thrust]
    s0_mean: [1, -1, 0, 0, 0, 0]
    s0_cov: 0.01
    action_scale: 0.25
    horizon: 60

long_run: {horizons: [10, 30, 100, 300, 1000, 3000, 10000]}
spread: true
coverage: true
recommendation: {budget: 10%}

spectra: false
trajectories: false
cost_grid: false
gain_grid: false
cost_split: false
