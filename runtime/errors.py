"""The errors that metareason raises."""


class MetareasonError(Exception):
    """The root of our ordinary errors. The message names the cause and is fit to show to a user."""


class InputError(MetareasonError, ValueError):
    """A problem, setting or file that cannot be used. The command line exits with 2."""


class BranchError(MetareasonError):
    """A role gave no usable reply. It costs the branch that asked, and the other branches go on."""


class CutOffError(BranchError):
    """A reply ended at the limit on its length."""


class LimitReachedError(BranchError):
    """A problem's limit on calls, tokens, dollars or seconds is spent."""


class ModelError(MetareasonError):
    """The model kept failing on one problem. A run records an error, not a wrong answer, and goes on."""


class RunStopped(BaseException):
    """Nothing more can be asked of the model: a refused key, an unreachable server or a spent run budget.

    It is no `Exception`, because `dspy.Evaluate` and the optimizers would swallow that and score it as wrong.
    """


class BudgetSpent(RunStopped):
    """The budget of a whole run or search is spent, or its caller has cancelled it."""
