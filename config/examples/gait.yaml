# Do the linear results hold on a gait? The counterparts of Figs. 3 and 4 under two linear policies
# from benchmarks/train_gait.py. It needs the extra pinklqr[tasks].
systems:
  half_cheetah:  # with contacts
    gymnasium: HalfCheetah-v5
    policy: gait/half_cheetah.npz
  swimmer:  # without
    gymnasium: Swimmer-v5
    policy: gait/swimmer.npz

measurement:
  horizon: 399
  sweep:
    beta: [0, 1, 2]
    sigma: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]
  episodes: 256
  episodes_of: {swimmer: 128}

spectra: false
trajectories: false
cost_grid: false
gain_grid: false
cost_split: false
