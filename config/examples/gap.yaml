# A point mass in the plane passes a narrow gap. gap/generate.py wrote the files in gap/: the
# demonstrations are GENERATED, and come from no person or robot.
systems:
  point mass:
    continuous:
      A: [[0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0], [0, 0, 0, 0]]
      B: [[0, 0], [0, 0], [1, 0], [0, 1]]
      dt: 0.05
    Q: [100, 100, 1, 1]
    R: 0.01
    K: [[64, 0, 12, 0], [0, 64, 0, 12]]
    state_names: [x, y, x rate, y rate]
    action_names: [x force, y force]
    s0_cov: 1e-4
    horizon: 60
    # The state is the departure from the nominal path, so the walls vary by step.
    state_limits: {low: {file: gap/low.csv}, high: {file: gap/high.csv}}

guidance:
  guide:
    demonstrations: {file: gap/demonstrations.csv}
    steps: 61
    weights: [0.1, 0.1]  # larger ones pull the path towards the origin where demonstrations vary
    tracking_gain: [[64, 0], [0, 64]]  # the gain on the position
    # The commanded path keeps within 80% of the way to each wall.
    normals: [[1, 0], [-1, 0], [0, 1], [0, -1]]
    bounds: {file: gap/bounds.csv}

spectra: false
trajectories: false
cost_grid: false
gain_grid: false
cost_split: false
