"""Small MuJoCo models, and wrappers that change a task in one way each."""

from collections import deque

import gymnasium as gym
import numpy as np


def mjcf(bodies, rest, timestep=0.005, integrator="implicitfast"):
    option = f'<option timestep="{timestep}" integrator="{integrator}"/>'
    defaults = '<compiler angle="radian"/><default><geom contype="0"/></default>'
    return f"<mujoco>{defaults}{option}<worldbody>{bodies}</worldbody>{rest}</mujoco>"


LINK = '<geom type="capsule" fromto="0 0 0 0.4 0 0" size="0.05" mass="3"/>'
# Position servos with force limits, far from the middle of their range.
ARM = mjcf(
    f"""<body><joint name="shoulder" axis="0 1 0" armature="0.1"/>{LINK}
          <body pos="0.4 0 0"><joint name="elbow" axis="0 1 0" armature="0.1"/>{LINK}</body>
        </body>""",
    """<actuator>
         <position joint="shoulder" kp="2000" kv="400" ctrlrange="-6.28 6.28"
           forcerange="-150 150"/>
         <position joint="elbow" kp="500" kv="100" ctrlrange="-3.14 3.14" forcerange="-28 28"/>
       </actuator>
       <keyframe><key name="up" qpos="-1.57 0"/><key name="home" qpos="-1 1.57"/></keyframe>""",
)
SLIDER = '<joint name="{}" type="slide" axis="1 0 0" damping="1"/><geom size="0.1" mass="1"/>'
ONE_SLIDER = f"<body>{SLIDER.format('x')}</body>"
TENDON = mjcf(
    f"<body>{SLIDER.format('x')}</body><body>{SLIDER.format('y')}</body>",
    """<tendon><fixed range="-0.02 0.02">
         <joint joint="x" coef="1"/><joint joint="y" coef="-1"/></fixed></tendon>
       <actuator><motor joint="x" ctrlrange="-5 5"/>
         <motor joint="y" ctrlrange="-5 5"/></actuator>""",
)
BALL = mjcf(
    """<body><joint name="ball" type="ball" range="0 0.1" damping="0.2"/>
         <geom size="0.3" mass="5"/></body>""",
    "<actuator>"
    + "".join(
        f'<motor joint="ball" gear="{g}" ctrlrange="-2 2"/>' for g in ("1 0 0", "0 1 0", "0 0 1")
    )
    + "</actuator>",
)
WEAK = mjcf(
    ONE_SLIDER,
    '<actuator><general joint="x" gainprm="2" ctrlrange="-5 5" forcerange="-1 3"/></actuator>',
)
FILTERED = mjcf(
    ONE_SLIDER,
    """<actuator><general joint="x" dyntype="filter" dynprm="0.05" ctrlrange="-5 5"
         actlimited="true" actrange="-0.4 0.5"/></actuator>""",
)


def drone(heading):
    sites = {"a": "0.2 0 0", "b": "0 0.2 0", "c": "-0.2 0 0", "d": "0 -0.2 0"}
    body = '<freejoint name="body"/><geom type="box" size="0.2 0.2 0.02" mass="1"/>'
    body += "".join(f'<site name="{name}" pos="{pos}"/>' for name, pos in sites.items())
    motors = "".join(
        f'<motor site="{name}" gear="0 0 1 0 0 {0.1 * (-1) ** i}" ctrlrange="0 6"/>'
        for i, name in enumerate(sites)
    )
    placed = f'<body pos="0 0 1" euler="0 0 {heading!r}">{body}</body>'
    return mjcf(placed, f"<actuator>{motors}</actuator>", 0.02, "RK4")


class Changed(gym.Wrapper):
    """`at_reset(env)` follows each reset. `act(env, a)` and `outcome(env, step)` change a step."""

    def __init__(self, env, at_reset=None, act=None, outcome=None):
        super().__init__(gym.make(env) if isinstance(env, str) else env)
        self.at_reset, self.act, self.outcome = at_reset, act, outcome

    def reset(self, **keys):
        first = self.env.reset(**keys)
        self.t, self.past = 0, deque([np.zeros(self.action_space.shape)] * 3, maxlen=3)
        if self.at_reset:
            self.at_reset(self)
        return first

    def step(self, action):
        self.past.append(np.array(action))
        step = self.env.step(self.act(self, action) if self.act else action)
        self.t += 1
        return self.outcome(self, step) if self.outcome else step
