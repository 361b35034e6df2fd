"""Shows the library's log where Python's output goes."""

import sys


class Console:
    """A notebook or a terminal gets a progress bar that rewrites itself."""

    def __init__(self) -> None:
        # A notebook paints standard error red.
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        self.stream = sys.stdout if in_notebook else sys.stderr
        self.live = in_notebook or self.stream.isatty()
        self.is_redirected = self.stream is not sys.__stderr__
        self.shown = 0  # the length of the bar on display

    def show(self, text: str, is_transient: bool = False) -> None:
        start = "\r" if self.shown else ""
        if is_transient:
            self.stream.write(start + text.ljust(self.shown) + ("" if text else start))
        else:
            self.stream.write(f"{start}{' ' * self.shown}{start}{text}\n")
        self.shown = len(text) if is_transient else 0
        self.stream.flush()
