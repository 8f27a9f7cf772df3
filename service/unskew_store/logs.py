"""One JSON object for each log line, with the ids of the request and the job."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
job_id: ContextVar[str | None] = ContextVar("job_id", default=None)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "request_id": request_id.get(),
            "job_id": job_id.get(),
        } | getattr(record, "fields", {})
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own message may quote users' values, so only its place is logged.
            line |= {
                "error": type(error).__name__,
                "place": traceback.format_tb(error.__traceback__),
            }
        return json.dumps({name: value for name, value in line.items() if value is not None})


def log_to_stderr(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=level, handlers=[handler], force=True)
    # httpx would log a webhook's address, which can hold a token.
    for library in ("alembic", "celery", "httpx"):
        logging.getLogger(library).setLevel(logging.WARNING)
