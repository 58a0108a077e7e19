# A planar quadrotor of mass m and inertia J, with two rotors at distance r from its centre.
# With the tilt a and the thrusts F1 (right) and F2 (left):
#   m x'' = -(F1 + F2) sin a      m z'' = (F1 + F2) cos a - m g      J a'' = r (F1 - F2)
# Linearised about hover, where the actions u are each thrust less m g / 2:
#   x'' = -g a                    z'' = (u1 + u2) / m                a'' = r (u1 - u2) / J
# with m = 0.5 kg, J = 0.005 kg m^2, r = 0.2 m and g = 9.81 m/s^2. Sigma 1 is 0.25 N of thrust.
systems:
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

gain_grid:
  sweep:
    beta: {start: 0, stop: 2, num: 21}
    sigma: {start: 0, stop: 1, num: 21}
