"""The main loop of the engine's process. This is the only process that imports torch."""

import gc
import logging
import os
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from unskew_engine.errors import InputError
from unskew_worker.messages import Reply, Task


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    inbox: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_read_until_parent_ends, args=[connection, inbox], daemon=True).start()

    # The imports take seconds, so the thread above must already be watching the parent.
    from unskew_worker import tasks

    tasks.warm_up(inbox.empty)
    # The collector would otherwise walk all of torch's objects in the middle of a job.
    gc.freeze()

    def reply(type: Any, **body: Any) -> None:
        connection.send_bytes(Reply(type=type, body=body).model_dump_json().encode())

    while True:
        task = Task.model_validate_json(inbox.get())
        try:
            result = tasks.run(
                task, lambda share, stage: reply("progress", share=share, stage=stage)
            )
            reply("result", **result.model_dump(mode="json"))
        except InputError as error:
            reply("error", code="invalid_input", detail=error.message, field=error.field)
        except MemoryError:
            reply("error", code="out_of_memory", detail="The worker ran out of memory.")
        except Exception as error:
            # The message may quote users' values, so only the place is logged.
            place = "".join(traceback.format_tb(error.__traceback__))
            logging.error("%s in a %s job:\n%s", type(error).__name__, task.kind, place)
            detail = f"Unskew failed with {type(error).__name__}. The worker's log has the place."
            reply("error", code="internal_error", detail=detail)


def _read_until_parent_ends(connection: Connection, inbox: SimpleQueue[bytes]) -> None:
    try:
        while True:
            inbox.put(connection.recv_bytes())
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
