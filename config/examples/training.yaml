# Does the recommended noise help TD3 and SAC to learn?  make training
#
# Each noise is what `pinklqr recommend TASK` gives for an untrained agent. The measure is the
# return without exploration, averaged over ten evaluations during training, and second to that the
# last one. The noise is said to help, or to harm, where the 95% interval of its lead over a rival
# leaves out zero. All 12 comparisons are reported.
systems:
  mountain_car:  # a sparse reward
    gymnasium: MountainCarContinuous-v0
    noise: {beta: 1, sigma: 0.3, length: 999, run_on: true}
  pendulum:  # a dense one
    gymnasium: Pendulum-v1
    noise: {beta: 1.5, sigma: 0.3, length: 200, run_on: true}

training:
  seeds: 10
  timesteps: 80000
  timesteps_of: {pendulum: 20000}
  updates: 10000

measurement: false
spectra: false
trajectories: false
cost_grid: false
gain_grid: false
cost_split: false
