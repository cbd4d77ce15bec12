"""The configurations of a search's space that the store has already scored, on the search's own validation split."""

from collections.abc import Iterator
from contextlib import suppress

from clsweep.experiment.resolver import Contradiction
from clsweep.search.course import Course
from clsweep.search.proposals import trial_with
from clsweep.search.scheduler import Rules
from clsweep.search.trials import Trial


def stored_trials(course: Course, rules: Rules) -> Iterator[Trial]:
    """Those whose first rung costs nothing. A score on the test set is never among them."""
    plan, search = course.plan, course.search
    results, seed, validation = course.results, plan.experiment.seeds[0], search.settings.validation
    done = results.results(sorted(results.outcomes().done))
    for record in [*done.values(), *filter(None, map(results.paused, sorted(results.started())))]:
        if (record["seed"], record["validation"]) == (seed, validation):
            trial = trial_with(search, record["settings"])
            with suppress(Contradiction):
                templates = map(course.for_validation, search.runs(trial.params))
                keys = [plan.bind(template, seed, validation).key for template in templates]
                if keys[0] == record["id"] and all(results.progress(key, rules.rungs[0].share) for key in keys):
                    yield trial
