class HaloError(Exception):
    """A fault that the user can mend. The message is shown as it is, so it names the cause."""


class StructureError(HaloError):
    """A fault of one among several structures, which are counted from 0."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(index, cause)
        self.index, self.cause = index, cause

    def __str__(self) -> str:
        return f"structure {self.index}: {self.cause}"
