# A cart of mass M, pushed by a force F, balances a point mass m on a light rod of length l.
# With the angle a measured from upright:
#   (M + m) x'' + m l (a'' cos a - a'^2 sin a) = F        l a'' + x'' cos a = g sin a
# Linearised about a = 0:
#   x'' = (F - m g a) / M                                 a'' = ((M + m) g a - F) / (M l)
# with M = 1 kg, m = 0.1 kg, l = 0.5 m and g = 9.81 m/s^2.
systems:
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

gain_grid:
  sweep:
    beta: {start: 0, stop: 2, num: 21}
    sigma: {start: 0, stop: 1, num: 21}
