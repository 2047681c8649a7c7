"""Errors in OpenAI's shape."""

from collections.abc import Mapping
from typing import Any

from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from metareason.runtime.errors import MetareasonError, ModelError, RunStopped
from metareason.server.log import logger

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
# These cost nothing. After any other, the model has had our own retries, and a client's would pay for it all again.
_WORTH_A_RETRY = (408, 429, 503)


class ApiError(HTTPException):
    """What a client is told instead of an answer."""

    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, message, headers or _HEADERS.get(status))
        self.code, self.param = code, param

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status_code, "invalid_request_error" if self.status_code < 500 else "server_error")
        return {"error": {"message": self.detail, "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> JSONResponse:
        retry = {"X-Should-Retry": "true" if self.status_code in _WORTH_A_RETRY else "false"}
        return JSONResponse(self.body(), self.status_code, {**(self.headers or {}), **retry})


def explain(error: BaseException) -> ApiError:
    """What to tell the client of a failure. One that is not the client's fault is also logged."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, HTTPException):
        return ApiError(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, MetareasonError | RunStopped):
        logger.error("%s", error)
        # Not 401, even for a refused key: the client's own key was right.
        if isinstance(error, ModelError | RunStopped):
            return ApiError(502, str(error), "model_failed")
        return ApiError(500, str(error), "program_failed")
    logger.error("The program failed.", exc_info=error)
    return ApiError(500, "The program failed. The server's log has the cause.", "program_failed")
