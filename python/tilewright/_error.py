"""The package's one exception."""


class Error(Exception):
    """A refusal or a failure. Its `str` is the whole diagnostic, with the quoted line of source."""

    __module__ = "tilewright"

    code: str
    """The kind of failure, such as "syntax", "type", "shape", "bounds" or "index"."""
    message: str
    """What went wrong, without the place or the hint."""
    line: int | None
    column: int | None
    hint: str | None
    """What to do about it."""
    tile: str | None = None
    """A value for `tile=` that does fit, where the given one was refused."""

    def __init__(
        self, code: str, message: str, *, line: int | None = None, column: int | None = None, hint: str | None = None
    ) -> None:
        # Pickling passes these two to the constructor, and then restores the attributes.
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.line = line
        self.column = column
        self.hint = hint
        self._text = f"error[{code}]: {message}" + (f"\n  hint: {hint}" if hint else "")

    def __str__(self) -> str:
        return self._text

    def _shown_as(self, text: str) -> "Error":
        self._text = text
        return self
