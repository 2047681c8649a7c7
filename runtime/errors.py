"""The errors that metareason raises, and the reasons why a program stops."""

from enum import StrEnum


class StopReason(StrEnum):
    """Why a program ended. A result's `stopped` says the same in a sentence."""

    FINISHED = "finished"  # The method ran to its end.
    SETTLED = "settled"  # One answer led by enough, so the remaining attempts were not made.
    PROVED = "proved"  # The task proved an answer right.
    ABSTAINED = "abstained"  # The confidence was below `min_confidence`.
    BUDGET = "budget"  # A limit on calls, tokens, dollars or seconds was reached.
    CUT_OFF = "cut_off"  # There is no answer, because a reply was cut off.
    CONTEXT = "context"  # There is no answer, because a prompt outgrew the model's context.
    NO_ANSWER = "no_answer"  # There is no answer, for any other reason.


class MetareasonError(Exception):
    """The root of our ordinary errors. The message names the cause and is fit to show to a user."""


class InputError(MetareasonError, ValueError):
    """A problem, setting or file that cannot be used. The command line exits with 2."""


class NoPriceError(InputError):
    """There is a limit on dollars, and the model has no known price."""


class BranchError(MetareasonError):
    """A role gave no usable reply. It costs the branch that asked, and the other branches go on."""

    stop_reason = StopReason.NO_ANSWER


class CutOffError(BranchError):
    """A reply ended at the limit on its length."""

    stop_reason = StopReason.CUT_OFF


class ContextError(BranchError):
    """A prompt does not fit in the model's context."""

    stop_reason = StopReason.CONTEXT


class LimitReachedError(BranchError):
    """A problem's limit on calls, tokens, dollars or seconds is spent."""

    stop_reason = StopReason.BUDGET


class ModelError(MetareasonError):
    """The model kept failing on one problem. A run records an error, not a wrong answer, and goes on."""


class MetricError(MetareasonError):
    """A user's metric raised an error on one problem. A run records that, and goes on."""


class RunStopped(Exception):
    """Nothing more can be asked of the model: a refused key, an unreachable server or a spent run budget."""


class BudgetSpent(RunStopped):
    """The budget of a whole run or search is spent, or its caller has cancelled it."""


class Unwinding(BaseException):
    """Carries an `error` past every `except Exception`, up to the block that `stopping.stops_at_once` guards."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error
