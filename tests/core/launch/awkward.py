"""Text that shells like to change."""

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

PIECES = [
    *" \t\r\n'\"`\\/$%!&|<>^(){}[]*?#;,=:@~-ae1é漢😀\u2018\u2019\u201c\u2013\xa0\x1a\x85\u2028",
    *["%PATH%", "!PATH!", "$PATH", "${PATH}", "$env:PATH", "%%", "%1", "$$", "--", "--%", "C:\\"],
    *["\nPYTHON\n", "\n'@\n", "#>", "\n#---\n", "\n:found\n", "{{ 1 }}"],
    *["$(echo INJECTED)", "& echo INJECTED &", "\necho INJECTED\n", "'; echo INJECTED; '"],
]

texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join) | st.text(
    st.characters(codec="utf-8", exclude_characters="\0"), max_size=8
)

batches = st.lists(texts, min_size=30, max_size=30)
"""Shells are slow to start, so each gets many values."""


def runs(count):
    return settings(
        max_examples=count,
        deadline=None,
        derandomize=True,
        database=None,
        phases=[Phase.explicit, Phase.generate],  # shrinking would start hundreds of shells
        suppress_health_check=list(HealthCheck),
    )
