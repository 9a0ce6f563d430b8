"""Checking a request before anything is stored. What a model is not known to support is refused."""

from turnwheel.admission.admit import Admitted, admit, check_models, declare, readmit, text_content
from turnwheel.admission.capabilities import can_force_a_tool, check_against_model, least_output_tokens

__all__ = [
    "Admitted",
    "admit",
    "can_force_a_tool",
    "check_against_model",
    "check_models",
    "declare",
    "least_output_tokens",
    "readmit",
    "text_content",
]
