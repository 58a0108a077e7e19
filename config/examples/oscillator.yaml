# A mass on a spring with a damper, pushed by a force F:  m x'' = -k x - c x' + F.
# With m = 1 kg, k = 4 N/m and c = 0.4 N s/m:  A = [[0, 1], [-k/m, -c/m]],  B = [0, 1/m].
# Q = diag(k, m) charges twice the mechanical energy.
systems:
  oscillator:
    continuous:
      A: [[0, 1], [-4, -0.4]]
      B: [0, 1]
      dt: 0.05
    Q: [4, 1]
    R: 0.1
    state_names: [position, velocity]
    action_names: [force]
    s0_mean: [1, 0]
    s0_cov: 0.01
    horizon: 100
