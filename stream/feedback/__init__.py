"""Rules for which slots of a carousel count as seen."""

from stream.feedback.attention import Attention
from stream.feedback.cuts import observed_prefix, through_first_click, whole_list
from stream.feedback.examination import Examination

__all__ = ["CUTS", "Attention", "Examination", "observed_prefix"]

CUTS = {"prefix": observed_prefix, "first-click": through_first_click, "all": whole_list}
