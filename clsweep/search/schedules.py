"""The driver's and the report's way into a search."""

from clsweep.search.course import Course
from clsweep.search.source import SearchSource

course_of, so_far, source_of = Course, Course.load, SearchSource
