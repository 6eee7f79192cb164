class HaloError(Exception):
    """A fault that the user can mend. The message is shown as it is, so it names the cause."""
