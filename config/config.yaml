# "Pink Noise LQR" (Hollenstein, Zarić, Tosatto and Piater, EWRL 2025).
# Each setting is marked [paper] or [ours]. docs/paper.md gives the reasons for ours.

seed: 0  # [ours]

systems:  # [ours] Both run under the LQR gain. The paper names it for Fig. 6 only.
  double_integrator:  # [paper] by name; it gives no matrices
    G: [[1, 0.1], [0, 1]]  # [ours] a step of 0.1, with the action held
    H: [[0.005], [0.1]]  # [ours]
    Q: 1  # [ours]
    R: 1  # [ours]
    state_names: [position, velocity]  # [ours]
    action_names: [acceleration]  # [ours]
  random:  # [paper] "randomly generated"
    random: {states: 2, actions: 1, seed: 0}  # [ours] the first seed; not picked for its result
    Q: 1  # [ours]
    R: 1  # [ours]

noise:
  kind: colored  # [paper] the Timmer–König generator, one draw per episode
  beta: 1  # [ours]
  sigma: 1  # [ours]

spectra:  # Figs. 1 and 2
  sweep:
    beta: [0, 0.5, 1, 1.5, 2]  # [paper] from 0 to 2; [ours] the steps
  length: 256  # [ours]
  draws: 2000  # [ours]

trajectories:  # Fig. 3
  s0_mean: [5, 5]  # [ours] far enough to show the approach to the goal
  horizon: 80  # [ours]
  sweep:
    beta: [0, 1, 2]  # [ours] the paper shows three colors
  episodes: 1000  # [ours]
  paths: 30  # [ours]

cost_grid:  # Fig. 4
  s0_mean: [0.5, 0.5]  # [ours]
  horizon: 30  # [paper]
  sweep:
    beta: {start: 0, stop: 2, num: 41}  # [ours]
    sigma: {start: 0, stop: 1, num: 41}  # [ours]

gain_grid:  # Fig. 5 as its caption has it; examples/fig5_text.yaml has the text's setting
  systems: [double_integrator]  # [paper]
  s0_mean: [0, 0]  # [paper]
  s0_cov: 1  # [ours] with no spread, every gain would be optimal without noise
  horizon: 30  # [paper]
  sweep:
    beta: {start: 0, stop: 2, num: 41}  # [ours]
    sigma: {start: 0, stop: 1, num: 41}  # [ours]

cost_split:  # Fig. 6
  systems: [double_integrator]  # [paper]
  s0_mean: [10, 10]  # [paper]
  horizon: 120  # [paper]

monte_carlo:  # [ours] evidence for the closed form, in Fig. 4's setting
  systems: [double_integrator]  # [ours]
  s0_mean: [0.5, 0.5]  # [ours]
  horizon: 30  # [paper]
  sweep:
    beta: [0, 1, 2]  # [ours]
    sigma: [1]  # [ours]
  episodes: 100000  # [ours]

learned_grid:  # [ours] the fixed point of a policy gradient, in Fig. 5's setting
  systems: [double_integrator]  # [paper]
  s0_mean: [0, 0]  # [paper]
  s0_cov: 1  # [ours]
  horizon: 30  # [paper]

audit:
  paper_claims: true  # [ours] also write results/claims.md
