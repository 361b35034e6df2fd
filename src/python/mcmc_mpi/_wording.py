"""The library's advice names the command's options. This puts it in the terms of whoever called."""

import re
from collections.abc import Sequence

Wording = Sequence[tuple[str, str]]  # patterns and their replacements, applied in turn

PYTHON: Wording = (
    (r"^--set: ", ""),
    (r"Run the same command", "Make the same call"),
    (r"run the same command", "make the same call"),
    (r"--(overwrite|likelihood)", r"\1=True"),
    (r"--(profile|points)", r"`\1`"),
    (r"--from must be less than --to, and both", "`limits` must be in rising order, and"),
    (r"--from and --to", "`limits`"),
    (r"output (\(-o\)|with -o)", "output"),
    (r"`warm_start = (.*)` to \[sampler\]", r'warm_start="\1"'),
    (r"max_draws in \[stop\]", "max_draws"),
)

# For a function, which has no config.
FUNCTION: Wording = (
    (r"on_error = reject in \[plugin\]", 'on_error="reject"'),
    (
        r"a prior in \[params\] cannot use what a plugin derives; put that in \[prior\]",
        "a prior cannot use a derived quantity, nor a parameter whose SciPy distribution the formula language lacks; "
        "put that in `log_prior`",
    ),
    (r"the likelihood in \[plugin\]", "the likelihood"),
    (r"start= and width= in \[params\]", "`start`"),
)

STAN: Wording = (
    (r"\(--data FILE\.json\)", "(data=)"),
    (r"`init = FILE\.json` in \[stan\]", "`start`"),
    (r"normalized = yes", "normalized=True"),
)


def reword(message: str, wording: Wording) -> str:
    for pattern, replacement in wording:
        message = re.sub(pattern, replacement, message)
    return message
