class RsiError(Exception):
    """A failure that a user can fix. Its message is one line: the cause, then the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))


class BadFile(RsiError):
    """A file cannot be read at all."""


class StorageFailed(RsiError):
    """A database's driver raised an error."""

    def __init__(self, storage: str, error: BaseException | None) -> None:
        cause = str(error).strip().partition("\n")[0]  # the rest may quote a row
        super().__init__(
            f"{storage} failed: {cause}. Check that its disk has room and its server is up, and "
            "RSI_HOME and RSI_DATABASE_URL; finished work is kept."
        )


class ModelDown(RsiError):
    """A model cannot be used at all, so the run stops."""


class BudgetSpent(RsiError):
    """The next call could pass a cap, so the run stops."""


class CallFailed(Exception):
    """One call got no answer. That says nothing about the trace, and the run goes on."""


class TooLong(CallFailed):
    """The request does not fit the model's context."""


class Filtered(CallFailed):
    """The provider or the model will not answer this request. Others may be answered."""


class BadReply(Exception):
    """The model answered, but not in the form that was asked for."""
