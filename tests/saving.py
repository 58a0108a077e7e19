"""Shared by the tests of users' files."""

import json

import hdf5storage


def save_v73(path, arrays):
    hdf5storage.savemat(str(path), arrays, format="7.3", store_python_metadata=False)


def following_advice(read, truth):
    """Reads as a user would who knows the `truth`, and adds only the keys that a refusal offers."""
    keys = {}
    while True:
        try:
            return read(**keys)
        except ValueError as error:
            offered = {
                key: value
                for key, value in truth.items()
                if key not in keys
                and any(f"`{key}: {text}`" in str(error) for text in (value, json.dumps(value)))
            }
            if not offered:
                raise
            keys |= offered
