"""The command's jobs from start to end: check, load, fit, test, write."""

from neuromvica.workflow.analysis import analyze
from neuromvica.workflow.application import apply_model
from neuromvica.workflow.result import Analysis

__all__ = ["Analysis", "analyze", "apply_model"]
