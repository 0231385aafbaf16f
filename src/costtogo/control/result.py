"""What `learn_controller` and `design_controller` return."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.files import write_text
from costtogo._utils.json_values import to_json_value
from costtogo._utils.threads import limit_blas_threads
from costtogo._utils.types import JSONObject
from costtogo.control.outcome import DesignOutcome
from costtogo.control.pid_settings import analyze_pid, build_user_loops
from costtogo.control.summary import format_summary
from costtogo.errors import InputError, UntrustedError
from costtogo.identification.preprocessing import Signals

_JSON_FORMAT = 1  # later releases add keys, and remove none


def check_export_path(path: Path, float32: bool) -> None:
    suffix = path.suffix.lower()
    if suffix not in (".json", ".h"):
        raise InputError(f"a controller is exported to a .json or a .h file, not to {path.name!r}")
    if float32 and suffix != ".h":
        raise InputError(f"--float32 (float32=True) applies to a .h file, not to {path.name!r}")


class ControllerFit(DesignOutcome):
    """A controller with its model, its margins and responses, and the verdict on it."""

    def validate(
        self, y: Signals, u: Signals, disturbances: Signals | None = None, time: Signals | None = None
    ) -> Self:
        """Make the model's free-run fit on another log part of the verdict.

        Args:
            y: The outputs of that log.
            u: Its inputs. They are clipped to the controller's limits.
            disturbances: Its measured disturbances, if the model has any.
            time: The time of each row.

        Returns:
            A new result with the same controller.
        """
        validation_fit = self.model.compute_fit(y, u, disturbances, time)
        return replace(self, verdict=replace(self.verdict, validation_fit=validation_fit))

    def compare_pid(self, kp: ArrayLike, ti: ArrayLike, td: ArrayLike = 0.0) -> Self:
        """Set a PID tuning beside this controller, in the summary, the report and `cost_ratios`.

        The first input controls the first output, and so on. The derivative acts on the measurement, through a
        filter of `td` / 10.

        Args:
            kp: The gain of each loop in ISA form, on (set point - output); negative if the plant's gain is.
            ti: The integral times, in seconds if the sample time is known and else in samples; inf for none.
            td: The derivative times.

        Returns:
            A new result with the same controller and verdict.
        """
        if not self.analysis.has_integral:
            raise InputError(
                "a PID is compared with a controller that has integral action; use integral=True"
            )
        problem = self.analysis.problem
        present = analyze_pid(problem, build_user_loops(problem, kp, ti, td))
        return replace(self, alternatives={**self.alternatives, "present PID": present})

    @limit_blas_threads()
    def to_dict(self) -> JSONObject:
        """Lists and numbers, ready for JSON. None stands for what is infinite or unknown."""
        alternatives = {
            title: {
                "cost_ratio": self.cost_ratios[title],
                "peak_sensitivity": analysis.peak_sensitivity,
                "set_point_responses": [response._asdict() for response in analysis.set_point_responses],
                "load_responses": [response._asdict() for response in analysis.load_responses],
            }
            for title, analysis in self.alternatives.items()
        }
        fields = {
            "format": _JSON_FORMAT,
            "trusted": self.trusted,
            "reasons": self.reasons,
            "notes": self.notes,
            "experiment": vars(self.experiment) if self.experiment else None,
            "controller": self.controller.to_dict(),
            "pid": [settings.to_dict() for settings in self.pid],
            "model": self.model.to_dict(),
            "weights": self.weights,
            "poles": np.c_[self.poles.real, self.poles.imag],
            "free_run_fit": self.free_run.fit,
            "validation_fit": self.verdict.validation_fit,
            "peak_sensitivity": self.peak_sensitivity,
            "margins": [margins._asdict() for margins in self.margins],
            "set_point_responses": [response._asdict() for response in self.set_point_responses],
            "load_responses": [response._asdict() for response in self.load_responses],
            "alternatives": alternatives,
            "predicted_cost": self.predicted_cost,
            "logged_cost": self.logged_cost,
        }
        return dict(to_json_value(fields))

    def export(self, path: str | Path, force: bool = False, *, float32: bool = False) -> None:
        """Write the controller.

        Args:
            path: A .json file, or a C99 header (.h).
            force: Write it even if it is not trusted.
            float32: Make the header compute in `float`. This is refused if it would change the responses.
        """
        from costtogo.control.c_header import check_single_precision, render_header

        path = Path(path)
        check_export_path(path, float32)
        cause = None if self.trusted else "the controller is not trusted"
        if float32:
            cause = cause or check_single_precision(self.analysis)
        if cause and not force:
            raise UntrustedError(f"{path} was not written, because {cause}; --force (force=True) overrides")
        if path.suffix.lower() == ".json":
            write_text(path, json.dumps(self.to_dict(), indent=1) + "\n")
        else:
            write_text(
                path, render_header(self.controller, self.model.scaling, path.stem, not cause, float32)
            )

    @limit_blas_threads()
    def report(self, path: str | Path) -> None:
        """Write one self-contained HTML page.

        Args:
            path: The file to write.
        """
        from costtogo.control.report import write_report

        write_report(self, path)

    def __repr__(self) -> str:
        return format_summary(self)
