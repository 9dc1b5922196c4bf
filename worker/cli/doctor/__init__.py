"""`absa doctor`: what a worker would run into, found before it does. No check leaves data behind."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    status: Literal["ok", "warning", "fault"]  # a fault stops a worker or a partition, or spoils the counts
    subject: str
    message: str  # unless ok, it ends in what to do
