"""The exceptions. The C module looks them up here."""


class Error(RuntimeError):
    """The base of mtlcompute's exceptions, and a call that is made at the wrong moment."""

    __module__ = "mtlcompute"


class DeviceError(Error):
    """A device, driver or compiler is missing or unusable."""

    __module__ = "mtlcompute"


class CompileError(Error, ValueError):
    """MSL or a template does not compile. The message shows the file, line and text."""

    __module__ = "mtlcompute"

    def _render_traceback_(self) -> list[str]:
        """For IPython. The message is about the user's MSL, and Python's frames would bury it."""
        return [f"CompileError: {self}"]


class KernelError(Error):
    """A kernel failed while it ran. Raised at the next wait, and by reads of its outputs."""

    __module__ = "mtlcompute"


class CheckError(KernelError):
    """The `check` device found a bug in a kernel.

    `kind` is "out-of-bounds", "race", "barrier", "uninitialized" or "misaligned". `line` is the
    source line, and `thread` the position in the grid.
    """

    __module__ = "mtlcompute"

    def __init__(self, message: str, kind: str, line: int, thread: tuple[int, int, int]) -> None:
        super().__init__(message, kind, line, thread)
        self.kind = kind
        self.line = line
        self.thread = thread

    def __str__(self) -> str:
        return str(self.args[0])
