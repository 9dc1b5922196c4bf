"""The base of every table in the settings."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    # Errors must not echo values, since some are secrets.
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)
