"""Opens the gateway's port in a sandbox that has no network, and then becomes the owner's command.

    python inside.py FOLDER PORT COMMAND...

A socket stays in the network namespace where it was made. So this script listens on the sandbox's own loopback
interface, and sends the listening socket out through FOLDER/gateway, a Unix socket. keepgain accepts the program's
connections itself, with no relay between them. It runs as a script, and imports as little as it can.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys


def main(folder: str, port: str, *argv: str) -> None:
    listener, way_out = _socket.socket(), _socket.socket(_socket.AF_UNIX)
    listener.bind(("127.0.0.1", int(port)))
    listener.listen(128)
    # The folder's own path may be too long for a socket's.
    way_out.connect(f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}/gateway")
    descriptor = listener.fileno().to_bytes(4, sys.byteorder)
    way_out.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])

    # Python changes these signals and the locale's variables at its start, and the command must not inherit that.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    with open("/proc/self/environ", "rb") as original:  # noqa: PTH123
        variables = dict(entry.split(b"=", 1) for entry in original.read().split(b"\0") if entry)
    try:
        os.execvpe(argv[0], argv, variables)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    main(*sys.argv[1:])
