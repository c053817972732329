"""Hides passwords, tokens and keys in what is saved, sent, remembered or copied.

A secret is known by its own form, as `hf_…` is, or by the name in front of it. Length alone does
not count, because commits and hashes are evidence. Masking twice changes nothing more.
"""

from __future__ import annotations

import re
from typing import Sequence

MASK = "***"

# Each alternative starts only at the edge of a word, or is bounded, which keeps the time linear.
# What its group holds is the secret.
_BY_FORM = (
    r"(?<![\w-])((?:hf_|api_org_|gsk_|r8_|npm_|[sr]k_live_)(?=[a-z]*[A-Z\d])[A-Za-z\d]{16,}"
    r"|hf_[a-z]{30,}|(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|wandb_v1_|nvapi-|AIza)[\w-]{16,}"
    r"|(?:sk|xai|tskey|pypi)-(?=[\w-]{0,40}[A-Za-z\d]{16})[\w-]+|A[KS]IA[A-Z\d]{16}\b"
    r"|(?:eyJ|ya29\.)[\w-]{12}[\w.=-]*)"
    r"|\b(?i:bearer)[ \t]+((?![a-z]{1,15}\b(?![-.~+/]\w))[\w.~+/=-]{6,})"
    r"|://([^\s/:@\"']*:(?!\d+[/?])[^\s@\"']{0,200}(?:@[^\s/@\"']{0,200}){0,3})@"
    r"|\bhttps?://([^\s/:@\"']+)@"
    r"|(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]+)"
    r"|PRIVATE KEY-----((?:[\w\s+/=\\:,]|-(?!-))+)(?<![\s,:])"
    r"|\b(?:wandb login(?: --\w+)*|sshpass -p|login(?: -u \S{1,80})? -p) (?!-)([^\s\"']+)"
    r"|(?<!\S)(?:-u|--user)[ =][\"']?[\w.@-]+:(?![\d$]+(?!\S)|\$)([^\s\"']+)"
)
_NAME = (
    r"(?<![\w.-])(?:(--?[A-Za-z][\w.-]*)(?:[ \t]+|\\?[\"'], \\?(?=[\"']))(?![\"']?--)"
    r"|([\w.-]+)\\*[\"']?\]?[ \t]*[:=](?![:=])[ \t]*)"
)
_VALUE = (
    r"(?i:(?:bearer|basic|token)[ \t]+)?(?:'\"'\"(?=')|'\\'(?='))?(?:"
    r"\\\"((?:[^\\\n]|\\(?!\"))*)|b?\"((?:[^\"\\\n]|\\.)*)|b?'([^'\n]*)"
    r"|((?:[^\s\"'\\,;&)}]|\\[^\"']|[,;&)}](?![\w.-]+=)(?=[^\s\"',;&)}]))*))"
)
_ALWAYS = (
    r"(?:pass(?:word|wd|phrase)|secret|authorization|cookie|(?:api|auth|access|hf|hub)_?token"
    r"|(?:api|access|secret|account|license|master|encryption|wandb)_?key)$"
)
_LIKELY = r"(?:^|_)(?:token|pass|pwd|pw|pat|auth|creds|credentials?|private_key)$"
_OF_A_MODEL = (
    r"(?:^|_)(?:pad|padding|[beu]os|eo[dt]|unk|sep|cls|mask|special|stop|start|end|image|video"
    r"|audio|class|placeholder|initializer|per|next|first|last|max|min|forward|backward|no)_[a-z]+$"
)
_NO_SECRET = (
    r"(?i:true|false|none|null|yes|no|)$|\*\*\*$|\$\{?[A-Z_][A-Z_\d]*\}?$|\$\(|\$\{|\$env:|%\w+%$"
    r"|(?:args|self|cfg|config|os)\.[a-z_]"
)
_PATH_OR_WORD_PIECE = r"[.~]{0,2}/|[A-Za-z]:\\|[<\[{]|[\d.]{1,5}$|\S*\.(?:py|json|pem|txt|ya?ml)$"
_RANDOM = r"(?=\D*\d)(?=[^A-Za-z]*[A-Za-z])[\w+/=-]*[A-Za-z\d]{12}|[A-Za-z]{24}"
_SHELL_FLAG = r"(?i)-[a-z]{0,3}c|/[ck]|-command"
_JUDGED = 200
"""Characters of a value that are read to tell whether it is a secret."""


def masked_text(text: str) -> str:
    kept, done = [], 0
    for named in re.finditer(_NAME, text):
        name, start = named[1] or named[2], named.end()
        if named.start() < done or not _is_secret(name, "A1" * 12, in_query=True):
            continue
        value = re.compile(_VALUE).match(text, start, start + _JUDGED)
        assert value and value.lastindex
        in_query = text[named.start() - 1 : named.start()] in ("?", "&")
        in_prose = bool(named[2]) and value.lastindex == 4 and not named[0].endswith("=")
        if _is_secret(name, value[value.lastindex], in_query, in_prose):
            value = re.compile(_VALUE).match(text, start)
            assert value and value.lastindex
            kept += [text[done : value.start(value.lastindex)], MASK]
            done = value.end()
    return re.sub(_BY_FORM, _without_group, "".join(kept) + text[done:])


def masked_words(words: Sequence[str]) -> list[str]:
    """The words of a command, where a value may stand apart from its name, and hold spaces."""
    masked = []
    for place, word in enumerate(words):
        before = words[place - 1] if place else ""
        name, equals, value = word.partition("=")
        is_named = re.fullmatch(r"\+*[\w.-]+", name) and not re.fullmatch(_SHELL_FLAG, before)
        if re.fullmatch(r"-[\w.-]+", before) and word[:2] != "--" and _is_secret(before, word):
            masked.append(MASK)
        elif equals and is_named and _is_secret(name.lstrip("+"), value):
            masked.append(f"{name}={MASK}")
        else:
            lead = " ".join(w[:80] for w in words[max(0, place - 4) : place]) + " "
            found = re.finditer(_BY_FORM, lead + word)
            led = (m for m in found if m.start() < len(lead) <= m.start(m.lastindex or 0))
            masked.append(MASK if any(led) else masked_text(word))
    return masked


def _is_secret(name: str, value: str, in_query: bool = False, in_prose: bool = False) -> bool:
    is_flag, value = name.startswith("-"), value[:_JUDGED]
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name[-60:]).lower().strip("_0123456789")
    if re.match(_NO_SECRET, value):
        return False
    if re.search(_ALWAYS, name) or (in_query and re.search(r"(?:^|_)(?:key|sig|signature)$", name)):
        return True
    if re.search(_OF_A_MODEL, name) or re.match(_PATH_OR_WORD_PIECE, value):
        return False
    if re.search(_LIKELY, name) or (is_flag and name == "key"):
        return not in_prose or bool(re.match(_RANDOM, value))
    return bool(re.search(r"(?:key|token)$", name) and re.match(_RANDOM, value))


def _without_group(match: re.Match[str]) -> str:
    start, end = match.span(match.lastindex or 0)
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]
