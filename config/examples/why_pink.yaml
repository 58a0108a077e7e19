# Why is pink noise a good default? One double integrator, controlled at time scales over two
# decades. Each has its own best color, and pink has the best worst case.
systems:
  dt 0.01: {continuous: &plant {A: [[0, 1], [0, 0]], B: [0, 1], dt: 0.01}}
  dt 0.0178: {continuous: {<<: *plant, dt: 0.0177828}}
  dt 0.0316: {continuous: {<<: *plant, dt: 0.0316228}}
  dt 0.0562: {continuous: {<<: *plant, dt: 0.0562341}}
  dt 0.1: {continuous: {<<: *plant, dt: 0.1}}
  dt 0.178: {continuous: {<<: *plant, dt: 0.177828}}
  dt 0.316: {continuous: {<<: *plant, dt: 0.316228}}
  dt 0.562: {continuous: {<<: *plant, dt: 0.562341}}
  dt 1: {continuous: {<<: *plant, dt: 1}}
horizon: 999

best_spectrum: {of: states_and_actions}
robust_noise: true
audit: {episodes: 2000}

spectra: false
trajectories: false
cost_grid: false
gain_grid: false
cost_split: false
