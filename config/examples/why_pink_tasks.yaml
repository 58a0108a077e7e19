# Is pink noise a good default on real tasks too? How far each color spreads an untrained agent's
# observations, in whole episodes. It needs the extras pinklqr[dm-control,box2d].
systems:
  MountainCar: {gymnasium: MountainCarContinuous-v0}
  Pendulum: {gymnasium: Pendulum-v1}
  InvertedPendulum: {gymnasium: InvertedPendulum-v5}
  Reacher: {gymnasium: Reacher-v5}
  Swimmer: {gymnasium: Swimmer-v5}
  HalfCheetah: {gymnasium: HalfCheetah-v5}
  Hopper: {gymnasium: Hopper-v5}
  Walker2d: {gymnasium: Walker2d-v5}
  LunarLander: {gymnasium: LunarLanderContinuous-v3}
  # Those of "Pink Noise Is All You Need", but for cartpole-balance, whose plant is here already.
  pendulum-swingup: {gymnasium: dm_control/pendulum-swingup-v0}
  cartpole-swingup: {gymnasium: dm_control/cartpole-swingup-v0}
  ball_in_cup-catch: {gymnasium: dm_control/ball_in_cup-catch-v0}
  hopper-hop: {gymnasium: dm_control/hopper-hop-v0}
  walker-run: {gymnasium: dm_control/walker-run-v0}
  cheetah-run: {gymnasium: dm_control/cheetah-run-v0}
  reacher-hard: {gymnasium: dm_control/reacher-hard-v0}

measurement:
  sweep:
    beta: [0, 0.5, 1, 1.5, 2]
    sigma: [0.1, 0.3, 0.6]
  episodes: 32
  episodes_of:  # whose episodes are short or cheap
    MountainCar: 128
    Pendulum: 128
    InvertedPendulum: 2048
    Reacher: 256
    Hopper: 512
    Walker2d: 256
    LunarLander: 256
  jobs: 1  # the tasks already run side by side

spectra: false
trajectories: false
cost_grid: false
gain_grid: false
cost_split: false
