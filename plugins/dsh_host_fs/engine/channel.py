"""Messages between the host and a search process."""

import marshal
lazy from typing import IO, Any


def send(pipe: IO[bytes], message: Any) -> None:
    data = marshal.dumps(message)
    pipe.write(len(data).to_bytes(8) + data)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    """The next message. Raises `EOFError` if the other side has gone."""
    return marshal.loads(pipe.read(int.from_bytes(pipe.read(8))))
