"""The one kind of error that is the user's to fix."""


class AbsaError(Exception):
    """A fault in a setting, a file or a service. Its message is one line that says what to do."""
