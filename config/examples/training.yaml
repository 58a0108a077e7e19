# Does the advice for an untrained agent help TD3 and SAC to learn?  make training
#
# The noise is what `pinklqr recommend TASK` gives. The measure is the return without exploration,
# averaged over ten evaluations during training, and second to that the last one. The noise is said
# to help, or to harm, where the 95% interval of its lead over a rival leaves out zero. All 12
# comparisons are reported.
systems:
  mountain_car: {gymnasium: MountainCarContinuous-v0}  # a sparse reward
  pendulum: {gymnasium: Pendulum-v1}  # a dense one
  inverted_pendulum: {gymnasium: InvertedPendulum-v5}  # noise ends its episodes
  reacher: {gymnasium: Reacher-v5}  # it needs precision

noise: {beta: 1, sigma: 1, random_scale: [0.1, 1]}

training:
  rivals:
    TD3: ["white, σ = 0.1", "pink, σ = 0.3"]
    SAC: [white]
  seeds: 8
  timesteps: 10000
  timesteps_of: {mountain_car: 80000, pendulum: 8000}
  updates: 20000

measurement: false
spectra: false
trajectories: false
cost_grid: false
gain_grid: false
cost_split: false
