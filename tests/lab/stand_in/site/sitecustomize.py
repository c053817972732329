"""Changes torch as soon as it has been imported."""

import importlib.machinery
import json
import os
import sys
import types


def _as_part_of(torch, name):
    """Its frames then count as torch's in a stack, and not as the user's."""
    sys.modules[name] = module = types.ModuleType(name)
    with open(os.path.join(os.path.dirname(__file__), f"{name}.py")) as source:
        exec(compile(source.read(), f"{torch.__path__[0]}/cuda/{name}.py", "exec"), vars(module))
    return module


class _AfterTorch:
    def find_spec(self, name, path=None, target=None):
        if name != "torch":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name)
        load = spec.loader.exec_module

        def exec_module(torch):
            load(torch)
            for part in ["stand_in_cuda"] + ["stand_in_nccl"] * (os.name != "nt"):
                _as_part_of(torch, part).install()

        spec.loader.exec_module = exec_module
        return spec


if json.loads(os.environ["STAND_IN_GPU"])["build"] != "cpu":
    sys.meta_path.insert(0, _AfterTorch())
