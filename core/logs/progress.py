"""The lines that show how far a job has come: it trains, it serves, or it has finished."""

import re
from typing import Literal, cast

Progress = Literal["step", "ready", "served", "rejected", "finished", "done", "stopping"]
"""`finished` is in a framework's words, and `done` in a script's, which a failure may not stop."""

BAR = re.compile(
    r"(?P<done>[0-9.]{1,12}[kMGT]?)(?:/(?P<total>[0-9.]{1,12}[kMGT]?)| ?[A-Za-z]{1,12}) "
    r"\[(?P<time>(?:[0-9]{1,4}:)?[0-9]{2}:[0-9]{2})[<,]"
)
PREPARING = re.compile(
    r"\b(?:(?:pre|down|up|re)?-?(?:load|process|comput)(?:ing)?|tokeni[sz]\w*|prepar(?:e|ing)"
    r"|build(?:ing)?|sav(?:e|ing)|(?:cach|index|pack|convert|extract|scann|compil|generat|group"
    r"|filter|writ|merg|dump|export|push|copy|read|encod|format|sort|fetch|quantiz|calculat"
    r"|resolv|checkpoint|captur|autotun)ing|map|filter|running tokenizer|warm-?up)\b",
    re.IGNORECASE,
)
_MILESTONE = re.compile(
    r"(?P<finished>`Trainer\.fit` stopped|Training completed\. Do not forget|['\"]train_runtime"
    r"|Process [0-9]+ exits successfully|epochs completed in|\[after training is done\]"
    r"|Process finished with exit code 0|Processed prompts: 100%)"
    r"|(?P<ready>Application startup complete|server is fired up and ready)"
    r"|(?P<served>POST /\S* HTTP/[0-9.]+\W{1,3}200"
    r"|gen\w* throughput[ (token/s)]*: (?!0\.0+\b)[0-9])"
    r"|(?P<rejected>POST /\S* HTTP/[0-9.]+\W{1,3}4[0-9]{2})"
    r"|(?P<stopping>Shutting down FastAPI|INFO: Shutting down|SIGTERM received|\[shutdown\]|^\^C)"
    r"|(?P<done>(?i:\b(?:training|run|job) (?:is |has )?(?:complete|finished|done)"
    r"|\b(?:finished|done|completed) training|\btraining time:? [0-9]|^\W*(?:all )?done\W*$))"
)
_STEP = re.compile(r"(?:loss|\bstep|\biter(?:ation)?)\W{1,9}[0-9]", re.IGNORECASE)
_NOISE = re.compile(
    r"ProcessGroup|NCCL (?:INFO|WARN|version)|c10d|torch[./]distributed|Warning|WARNING|warn\("
    r"|frame #|Error|terminate called|what\(\)|^\W*$|^\[rank[0-9]+\]:?$|\[Gloo\]"
)


def is_ordinary(line: str) -> bool:
    """It is the job's own output, and no warning or trace of a library."""
    return not _NOISE.search(line)


def label_of(line: str, bar: re.Match[str]) -> str:
    return re.split(r"[0-9]{1,3}%", line[: bar.start()])[0].strip()


def progress_in(line: str) -> Progress | None:
    if milestone := _MILESTONE.search(line):
        return cast(Progress, milestone.lastgroup)
    if "[" in line and (bar := BAR.search(line)):
        is_step = bar["done"] != "0" and not PREPARING.search(label_of(line, bar))
    else:
        is_step = bool(_STEP.search(line))
    return "step" if is_step and is_ordinary(line) else None
