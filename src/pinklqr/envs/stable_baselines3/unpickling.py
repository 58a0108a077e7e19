"""Loading our noise from a saved model. cloudpickle stores this module's code, and not its name."""

import pickle
import warnings
from typing import Any


def noise_or_none(pickled: bytes) -> Any:
    try:
        kind, state = pickle.loads(pickled)
    except ImportError:
        warnings.warn(
            "This model's action_noise needs pinklqr, and is left out. The model acts as it did. "
            "To train it further, install pinklqr or give it another action_noise.",
            stacklevel=2,
        )
        return None
    vars(noise := kind.__new__(kind)).update(state)
    return noise
