# Format version 1. results/ holds what release 0.1.0 made of this study. Never edit either.
format_version: 1
seed: 3
systems:
  cart:
    continuous: {A: [[0, 1], [0, 0]], B: [0, 1], dt: 0.1}
    Q: {file: plant.npz}
    R: 1
    state_names: [position, velocity]
    action_names: [force]
    s0_mean: [0.5, 0.5]
    s0_cov: 0.01
    action_scale: 2
  pd:
    G: [[1, 0.1], [0, 1]]
    H: [0.005, 0.1]
    pd: {position: [1, 0], dt: 0.1}
    K: [1, 2]
    discount: 0.95
    noise: {kind: ou, theta: 1}
horizon: 12
noise: {kind: colored, beta: 1, sigma: 0.5}
spectra: {sweep: {beta: [0, 1]}, length: 16, draws: 1000}
trajectories: {systems: [cart], sweep: {beta: [1]}, episodes: 600, paths: 4}
cost_grid: {sweep: {sigma: {start: 0, stop: 1, num: 3}}}
gain_grid: {systems: [cart], sweep: {beta: [0, 2], sigma: [0, 1]}, jobs: 2}
cost_split: {systems: [cart]}
monte_carlo: {systems: [cart], sweep: {beta: [1]}, episodes: 4000}
comparison:
  systems: [cart]
  power: 0.02
  schemes: {pink: {beta: 1}, gSDE: {kind: parameter, resample_every: 4}}
long_run: {systems: [cart], horizons: [10, 30], schemes: {pink: {length: 8}}}
spread: {systems: [cart], episodes: 5000}
coverage: {systems: [cart], schemes: {white: {kind: white}, pink: {}}}
recommendation: {systems: [cart], budget: 10%}
audit: {episodes: 2000}
