"""What older results lack: a date, a model's checksum, metrics that were added later, and a tried precision."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import safetensors

from clsweep.store.files import Record

if TYPE_CHECKING:
    from clsweep.store.results import Results

_HISTORIES_AT_A_TIME = 256


def is_undated(record: Record) -> bool:
    """As the results of a4b0bcc and before are."""
    return "provenance" in record and "finished_at" not in record["provenance"]


def missing_dates(results: "Results", done: Iterable[Record]) -> dict[str, str]:
    """By id, from the last evaluation. A file's own time is lost in a copy."""
    undated, dates = [result for result in done if "finished_at" not in result.get("provenance", {})], {}
    for start in range(0, len(undated), _HISTORIES_AT_A_TIME):
        for result, history in results.with_histories(undated[start : start + _HISTORIES_AT_A_TIME]):
            dates[result["id"]] = datetime.fromtimestamp(history.evaluations[-1].time // 1000, UTC).isoformat()
    return dates


def missing_metrics(results: "Results", task_aware: Iterable[Record], wanted: Iterable[str]) -> dict[str, Record]:
    """By id, from the histories. Those are read only if such a metric is wanted."""
    name = "max_forgetting"
    lacking = [result for result in task_aware if name not in result["metrics"]] if name in wanted else []
    return {result["id"]: {name: history.metrics()[name]} for result, history in results.with_histories(lacking)}


def is_well_formed_model(content: bytes) -> bool:
    """All that can be checked without a checksum."""
    with suppress(safetensors.SafetensorError):
        return safetensors.deserialize(content) is not None
    return False


def is_sound_precision(record: Record) -> bool:
    """For a record in `experiments/`. A GPU that would not start was taken for one without bf16."""
    return record.get("precision") != "fp16" or bool(record.get("was_tried"))
