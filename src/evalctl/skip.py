"""Why an observation was not recorded."""

INVALID_OBSERVATION = "invalid-observation"
UNSAFE_PATH = "unsafe-state-path"
DENIED = "state-permission-denied"
LOCK_TIMEOUT = "state-lock-timeout"
INVALID_STATE = "invalid-state-data"
FULL = "journal-full"
IO_ERROR = "state-io-error"


class Skip(Exception):
    """`evalctl` prints only the reason. The message is for the person who sets up a trial."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
