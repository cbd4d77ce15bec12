"""What a report says of one search, be it the file's `search` or that of a tuned row."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from clsweep.metrics import limits_of
from clsweep.report.footnotes import remarks
from clsweep.report.scale import Scale
from clsweep.report.scores import WinnerComparison
from clsweep.report.statistics import Difference, paired_difference
from clsweep.runs.run import Run
from clsweep.search.state import SearchState, trial_label
from clsweep.search.trials import Trial

if TYPE_CHECKING:
    from clsweep.report.model import Report


@dataclass
class SearchResult:
    report: "Report"
    state: SearchState
    _settings: dict[int, list[Run]] = field(default_factory=dict)

    @property
    def stands_alone(self) -> bool:
        """Whether it is a table's only search. Its trials and its outcome are then spelt out in every format."""
        search = self.state.search
        return bool(search.space) and not (search.has_rivals or search.labels.get("column"))

    def by_seed(self, trial: Trial, metric: str) -> list[float] | None:
        """On the test set, aggregated over the scenarios. None until all its final runs have a value."""
        values = [self.report.values(runs, metric) for runs in self.state.final_runs(trial)]
        if any(len(own) < len(self.state.final_seeds) for own in values):
            return None
        return [self.state.aggregate(metric, list(own)) for own in zip(*values, strict=True)]

    def gain(self, metric: str, comparisons: int) -> Difference | None:
        """The winner's paired difference from the defaults, if they are not the same."""
        if not (self.state.finalists and self.state.finalists[0].number):
            return None
        tuned, untuned = self.by_seed(self.state.finalists[0], metric), self.by_seed(self.state.trials[0], metric)
        return paired_difference(tuned, untuned, comparisons, limits_of(metric)) if tuned and untuned else None

    @cached_property
    def comparisons(self) -> list[WinnerComparison]:
        objectives = self.state.search.objectives
        return [WinnerComparison(each, gain) for each in objectives if (gain := self.gain(each, len(objectives)))]

    def settings_of(self, trial: Trial) -> list[Run]:
        """In each of the scenarios."""
        if trial.number not in self._settings:
            self._settings[trial.number] = self.state.search.runs(trial.params)
        return self._settings[trial.number]

    @cached_property
    def scale(self) -> Scale:
        """Of the trials so far, before their validation split is taken."""
        runs = [run for run in self.state.runs.values() if run.validation]
        return self.report.scales.of_search(self.state.search, runs, is_final=False)

    def remarks(self, trials: Iterable[Trial]) -> list[str]:
        """Footnotes on what the validation scores of these trials hide."""
        search, cells = self.state.search, []
        for trial in trials:
            runs = self.state.validation_runs(trial, self.state.scheduler.rung[trial.number])
            for variant, template in zip(search.across, self.settings_of(trial), strict=True):
                layers = (*search.cell, variant.layer, search.tuned_on, search.layer(trial.params))
                cells.append((trial_label(trial), replace(self.report.caveats(template, layers, runs), overlap=None)))
        return remarks(cells)
