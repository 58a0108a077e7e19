# How the best noise moves with action delay and actuator lag:  make hardware
# The planar quadrotor of quadrotor.yaml, at 50 Hz, hovers for 10 s within 1 m and 0.5 rad.
# A lag of 0.67 is a rotor's time constant of 50 ms, and 0.82 one of 100 ms.
systems:
  ideal: &quadrotor
    continuous:
      A:
        - [0, 0, 0, 1, 0, 0]
        - [0, 0, 0, 0, 1, 0]
        - [0, 0, 0, 0, 0, 1]
        - [0, 0, -9.81, 0, 0, 0]
        - [0, 0, 0, 0, 0, 0]
        - [0, 0, 0, 0, 0, 0]
      B: [[0, 0], [0, 0], [0, 0], [0, 0], [2, 2], [40, -40]]
      dt: 0.02
    Q: [10, 10, 1, 1, 1, 0.1]
    R: 1
    state_names: [x, z, tilt, x rate, z rate, tilt rate]
    action_names: [right thrust, left thrust]
    s0_cov: 1e-4
    action_scale: 2.45  # the thrust of a rotor at hover, in N
    state_limits: [[-1, -1, -0.5, null, null, null], [1, 1, 0.5, null, null, null]]
    action_limits: [-2.45, 2.45]
    horizon: 499
  delay 2: {<<: *quadrotor, action_delay: 2}
  delay 5: {<<: *quadrotor, action_delay: 5}
  lag 0.67: {<<: *quadrotor, actuator_lag: 0.67}
  lag 0.82: {<<: *quadrotor, actuator_lag: 0.82}
  all three: {<<: *quadrotor, action_delay: 2, actuator_lag: 0.67, sensor_cov: 1e-4}

recommendation: true

spectra: false
trajectories: false
cost_grid: false
gain_grid: false
cost_split: false
