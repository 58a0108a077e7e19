# Format version 1. results/ holds what release 0.5.0 made of this study. Never edit either.
format_version: 1
seed: 7
systems:
  cart:
    G: [[1, 0.1], [0, 1]]
    H: [0.005, 0.1]
    process_cov: 1e-4
    state_names: [position, velocity]
  late:
    continuous: {A: [[0, 1], [0, 0]], B: [0, 1], dt: 0.1}
    action_delay: 2
    actuator_lag: 0.5
    sensor_cov: 1e-4
    s0_cov: 1e-3
    constraint_matrix: [2, 0.5, -1]
    constraint_limits: [-2, 2]
  saturating:
    G: 1.1
    H: 0.1
    s0_cov: 1e-4
    state_limits: [-1.5, 1.5]
    action_limits: [-1, 1]
  pendulum: {gymnasium: Pendulum-v1, s0_cov: 1e-4}
  car: {gymnasium: MountainCarContinuous-v0}
horizon: 20
noise: {kind: colored, beta: 1, sigma: 0.5}
figures: {width: 12cm, formats: [png]}
spectra: false
trajectories: {systems: [late], sweep: {beta: [1]}, episodes: 600, paths: 4}
cost_grid: {systems: [late, saturating], sweep: {beta: [0, 2], sigma: [0.1, 1]}}
gain_grid: {systems: [late], sweep: {sigma: [0, 1]}}
cost_split: {systems: [pendulum]}
coverage: {systems: [cart], schemes: {pink: {}}}
spread: {systems: [late], schemes: {pink: {}}, episodes: 2000}
recommendation: {systems: [cart, late, saturating]}
reality_check: {systems: [pendulum], sweep: {sigma: [0.05, 0.5]}, episodes: 64}
measurement: {systems: [car], sweep: {beta: [0, 1], sigma: [0.3]}, episodes: 32}
learned_grid: {systems: [cart], sweep: {beta: [0, 1]}}
audit: {episodes: 2000}
