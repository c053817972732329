"""Each module here is a fuzz target.

- `seeds()` gives examples of input, as bytes.
- `check(data)` feeds one input to the product, and raises if the product misbehaves.
- `mutate(data, random)`, if it is there, makes half of the mutations. See `tests.fuzz.absurd`.
"""

import importlib
import pkgutil

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]


def load(name):
    return importlib.import_module(f"{__name__}.{name}")
