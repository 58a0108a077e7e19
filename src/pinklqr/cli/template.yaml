# A pinklqr study. Only `systems` is needed; the commented lines show further settings.
#   pinklqr cost study.yaml            the expected cost, at once
#   pinklqr run study.yaml --out out   every figure, and the numbers behind it

systems:
  cart:
    # s[t+1] = G s[t] + H a[t]
    G: [[1, 0.1], [0, 1]]
    H: [0.005, 0.1]
    # Or, in place of G and H:  ds/dt = A s + B a, with the action held for dt
    # continuous: {A: [[0, 1], [0, 0]], B: [0, 1], dt: 0.1}

    # Each step costs s'Qs + a'Ra. Give a number, a diagonal or a matrix.
    # Any matrix may come from a file beside this one: {file: plant.mat, name: Q}, {file: Q.csv}
    Q: [1, 1]
    R: 1
    # N: [0, 0.1]        # a cross term, 2 s'Na
    # Q_final: 10        # the cost of the state after the last action
    # process_cov: 0.01  # noise on the state itself, per step
    # action_delay: 2    # steps by which actions arrive late
    # actuator_lag: 0.7  # exp(-dt / the actuator's time constant)
    # sensor_cov: 0.01   # noise on what the policy measures

    state_names: [position, velocity]
    action_names: [force]
    s0_mean: [1, 0]  # with neither s0_mean nor s0_cov, the start is N(0, I)
    s0_cov: 0.01
    horizon: 60
    # K: [[1, 3]]      # your own gain in a = -K s; LQR by default
    # action_scale: 2  # factor on sigma: half the action range, if your RL library normalises
    # state_limits: [[-2, null], [2, null]]  # low and high, outside which an episode terminates
    # action_limits: [-5, 5]

  # Or a Gymnasium task, which sets its own horizon, start and limits:
  # pole: {gymnasium: InvertedPendulum-v5, Q: 1, R: 1}
  # arm: {mjcf: {file: arm.xml, keyframe: home}}
  # One without a linear model is measured, untrained or under a policy in a .onnx or .npz file:
  # walker: {gymnasium: Walker2d-v5, policy: actor.onnx}

# Other kinds: white, ou, gaussian, sinusoids, parameter.
# Without a sigma it is 1 or, with limits, as much of that as the system can bear.
noise: {kind: colored, beta: 1}

# trajectories, cost_grid, gain_grid and cost_split run by default. Each takes settings like these:
# cost_grid:
#   systems: [cart]
#   horizon: 50
#   sweep:
#     beta: {start: 0, stop: 2, num: 21}
#     sigma: [0.1, 0.3, 1]
# gain_grid: false

# These are off by default:
# comparison: true
# long_run: true
# spread: true
# coverage: true
# recommendation: true
# best_spectrum: true
# learned_grid: true

# figures: {width: 8.5cm, formats: [pdf, svg], titles: false, footnotes: false}
