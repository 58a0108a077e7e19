# Format version 1. results/ holds what release 0.2.0 made of this study. Never edit either.
format_version: 1
seed: 5
systems:
  cart:
    G: {file: G.csv}
    H: [0.005, 0.1]
    N: [0, 0.1]
    Q_final: 2
    process_cov: 1e-4
    state_names: [position, velocity]
  walled:
    continuous: {A: [[0, 1], [0, 0]], B: [0, 1], dt: 0.1}
    s0_cov: 1e-3
    state_limits: [[-0.3, null], [0.3, null]]
  saturating:
    G: 1.1
    H: 0.1
    s0_cov: 1e-4
    state_limits: [-3, 3]
    action_limits: [-1, 1]
  pendulum: {gymnasium: Pendulum-v1, s0_cov: 1e-4}
horizon: 12
noise: {kind: colored, beta: 1, sigma: 0.5}
figures: {width: 12cm, formats: [png]}
spectra: false
trajectories: {systems: [walled], sweep: {beta: [1]}, episodes: 600, paths: 4}
cost_grid: {systems: [cart, saturating], sweep: {beta: [0, 2], sigma: [0.1, 1]}}
gain_grid: {systems: [walled], sweep: {sigma: [0, 1]}}
cost_split: {systems: [cart, pendulum]}
long_run: {systems: [cart], horizons: [10, 30], schemes: {pink: {length: 8}}}
recommendation: {systems: [walled, saturating]}
reality_check: {sweep: {sigma: [0.05, 0.5]}, episodes: 64}
best_spectrum: {systems: [cart]}
robust_noise: true
learned_grid: {systems: [cart], sweep: {beta: [0, 1]}}
learning_paths: {systems: [cart], iterations: 20, runs: 2, batch: 256}
learning_speed: {systems: [cart], sweep: {beta: [0, 1]}, batches: [16], runs: 10, episodes: 256}
guidance:
  systems: [walled]
  guide: {demonstrations: {file: shown.csv}, steps: 13, tracking_gain: 30}
  schemes: {pink: {}}
  episodes: 1000
audit: {episodes: 2000}
