"""Botocore guesses the format of each object's time, which takes most of the work of reading a long listing."""

from datetime import datetime
from typing import Any

from botocore.utils import parse_timestamp


def parse_times_quickly(s3: Any) -> None:
    s3.connect()
    s3.session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=parsed_time)


def parsed_time(value: str | float) -> datetime:
    """Listings give ISO 8601 in UTC. Headers have other forms."""
    is_listed = isinstance(value, str) and value[4:5] == "-" and value.endswith("Z")
    time: datetime = datetime.fromisoformat(str(value)) if is_listed else parse_timestamp(value)
    return time
