"""A progress bar that appears only on a terminal, and only for work that takes noticeable time."""

import sys
import threading
import time
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    import rich.progress

DISPLAY_DELAY_SECONDS = 0.5


class ProgressBar:
    """Counts steps from several threads, and tells them when to stop.

    Args:
        label: The text beside the bar.
        total: The number of steps, if known.
        is_enabled: Whether to display it. None means only if standard error is a terminal.
    """

    def __init__(self, label: str = "", total: int | None = None, is_enabled: bool | None = False) -> None:
        if is_enabled is None:
            is_enabled = sys.stderr is not None and sys.stderr.isatty()
        self.is_cancelled = False  #: worker threads check this between compiled calls
        self._label = label
        self._total = total
        self._is_enabled = is_enabled
        self._step_count = 0
        self._start_time = time.monotonic()
        self._display: rich.progress.Progress | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self.is_cancelled = True
            if self._display:
                self._display.stop()

    def add_steps(self, step_count: int) -> None:
        """Count `step_count` more finished steps."""
        if not self._is_enabled:
            return
        with self._lock:
            self._step_count += step_count
            is_due = time.monotonic() - self._start_time > DISPLAY_DELAY_SECONDS
            if is_due and not self._display and not self.is_cancelled:
                self._start_display()
            if self._display:
                self._display.update(self._task, completed=self._step_count)

    def _start_display(self) -> None:
        import rich.console
        import rich.progress

        self._display = rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True)
        self._task = self._display.add_task(self._label, total=self._total)
        self._display.start()
