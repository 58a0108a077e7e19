!!python/object/apply:collections.OrderedDict
- - - n_timesteps
    - 200
  - - normalize
    - true
  - - policy
    - MlpPolicy
