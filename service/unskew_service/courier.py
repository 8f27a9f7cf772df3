"""Send webhook deliveries. Each arrives at least once, always under the same `webhook-id`."""

import asyncio
import json
import logging
from contextlib import suppress

import httpx
import standardwebhooks
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select, update
from sqlalchemy.exc import OperationalError

from unskew_engine.errors import InputError
from unskew_service.addresses import allowed_addresses
from unskew_store.database import clock
from unskew_store.records import Delivery, Document, Webhook, now
from unskew_store.store import Store

RETRY_SECONDS = (2, 10, 60, 300, 1800, 2 * 3600, 6 * 3600, 16 * 3600)
TIMEOUT_SECONDS = 10
# After this long a delivery whose sender died is sent by another.
CLAIM_SECONDS = 15
MOST_AT_ONCE = 32

log = logging.getLogger(__name__)


class Courier:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._sending: set[asyncio.Task[None]] = set()

    async def send_due(self) -> None:
        """Starts the sends and returns, so that a slow receiver holds up no other."""
        for delivery, webhook in await run_in_threadpool(self._claim):
            task = asyncio.create_task(self._deliver(delivery, webhook))
            self._sending.add(task)
            task.add_done_callback(self._sending.discard)

    def _claim(self) -> list[tuple[Delivery, Webhook]]:
        with self._store.transaction() as session:
            is_due = Delivery.next_attempt <= clock(session)
            due = select(Delivery, Webhook).join(Webhook).where(is_due).order_by(Delivery.id)
            found = session.execute(due.limit(MOST_AT_ONCE - len(self._sending))).all()
        claimed = []
        for delivery, webhook in found:
            with self._store.transaction() as session:
                claim = update(Delivery).filter_by(
                    id=delivery.id, next_attempt=delivery.next_attempt
                )
                claim = claim.values(next_attempt=clock(session) + CLAIM_SECONDS)
                if session.scalar(claim.returning(Delivery.id)):
                    claimed.append((delivery, webhook))
        return claimed

    async def _deliver(self, delivery: Delivery, webhook: Webhook) -> None:
        attempt: Document = {"at": now().isoformat(), "status": None, "error": None}
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                attempt["status"] = await self._post(delivery, webhook)
        except InputError as error:
            attempt["error"] = error.message
        except (OSError, httpx.HTTPError, UnicodeError) as error:
            attempt["error"] = f"The receiver could not be reached ({type(error).__name__})."
        with suppress(OperationalError):
            await run_in_threadpool(self._record, delivery, attempt)

    async def _post(self, delivery: Delivery, webhook: Webhook) -> int:
        url, body, sent_at = httpx.URL(webhook.url), json.dumps(delivery.payload), now()
        signature = standardwebhooks.Webhook(webhook.secret).sign(delivery.id, sent_at, body)
        headers = {
            "Host": url.netloc.decode(),
            "Content-Type": "application/json",
            "webhook-id": delivery.id,
            "webhook-timestamp": str(int(sent_at.timestamp())),
            "webhook-signature": signature,
        }
        *others, last = await allowed_addresses(url, self._store.settings.webhook_networks)

        async def post_to(address: str) -> int:
            # No proxy and no redirects: either would reach a host that was not checked.
            async with (
                httpx.AsyncClient(
                    trust_env=False, timeout=httpx.Timeout(None, connect=4)
                ) as client,
                client.stream(
                    "POST",
                    url.copy_with(host=address),
                    content=body,
                    headers=headers,
                    extensions={"sni_hostname": url.raw_host.decode()},
                ) as response,
            ):
                return response.status_code

        for address in others:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return await post_to(address)
        return await post_to(last)

    def _record(self, delivery: Delivery, attempt: Document) -> None:
        waits = RETRY_SECONDS[len(delivery.attempts) :]
        is_delivered = httpx.codes.is_success(attempt["status"] or 0)
        state = "delivered" if is_delivered else "pending" if waits else "failed"
        with self._store.transaction() as session:
            again = clock(session) + waits[0] if state == "pending" else None
            values = {
                "state": state,
                "attempts": [*delivery.attempts, attempt],
                "next_attempt": again,
            }
            session.execute(update(Delivery).filter_by(id=delivery.id).values(values))
        log.info("Delivery %s is %s after status %s", delivery.id, state, attempt["status"])
