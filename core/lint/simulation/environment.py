"""The environment variables of a process, and the GPU that it selects."""

from ..source.folders import Imported
from .process import Process
from .trace import Placement
from .values import ANY, Tag, Val

ENVIRON = Imported("os.environ")
_GLOBAL_RANKS = {"RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK"}
_LOCAL_RANKS = {"LOCAL_RANK", "SLURM_LOCALID", "OMPI_COMM_WORLD_LOCAL_RANK"}
_WORLD_SIZES = {"WORLD_SIZE", "SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}


class Environment(Process):
    def variable(self, name: str, default: Val | None = None) -> Val:
        """An environment variable: as the script set it, or else as a launcher would."""
        written, given = self.find(self.environ, name), self._from_launcher(name)
        if written and not (given and written.has(Tag.MAYBE)):
            return written
        if given:
            return given
        if default and (default.value is not None):
            return default.plus(Tag.MAYBE if default.has(Tag.FRESH) else Tag.DEFAULT)
        return ANY

    def _from_launcher(self, name: str) -> Val | None:
        if name in _GLOBAL_RANKS | _LOCAL_RANKS:
            rank = self.meaning("rank" if name in _GLOBAL_RANKS else "local_rank")
            return Val(str(rank.value), rank.tags | Tag.LAUNCHER)
        if name in _WORLD_SIZES:
            return Val(str(self.world), Tag.WORLD | Tag.LAUNCHER)
        return Val(str(self.world), Tag.GPUS) if name == "LOCAL_WORLD_SIZE" else None

    def set_variable(self, name: str, value: Val, line: int) -> None:
        value = value if self.importing else value.minus(Tag.ON_IMPORT)
        if name == "CUDA_VISIBLE_DEVICES" and (value.has(Tag.RANK) or value.truth is None):
            self.place(line, ANY, selects=True)
        self.store(self.environ, name, Val(value.value, value.tags, self.at(line)))

    def place(self, line: int, device: Val, *, selects: bool) -> None:
        self.trace.placements.append(Placement(self.at(line), device, selects, self.spawn))
