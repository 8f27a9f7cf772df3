"""Send webhook deliveries. Each arrives at least once, always under the same `webhook-id`."""

import asyncio
import json
import logging
import ssl
from collections import Counter
from contextlib import suppress
from functools import cached_property

import httpx
import standardwebhooks
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import func, select, update
from sqlalchemy.exc import OperationalError

from unskew_engine.errors import InputError
from unskew_service.addresses import allowed_addresses
from unskew_store.database import clock
from unskew_store.records import Delivery, Document, Webhook, now
from unskew_store.store import Store

# The waits between attempts, which add up to about a day.
RETRY_SECONDS = (2, 10, 60, 300, 1800, 2 * 3600, 6 * 3600, 16 * 3600)
TIMEOUT_SECONDS = 10
# After this long a delivery whose sender died is sent by another.
CLAIM_SECONDS = 15
# The limits are for each webhook and each project, with none in common, so a slow receiver delays
# only its own project's deliveries.
MAX_SENDS_PER_WEBHOOK = 8
MAX_SENDS_PER_PROJECT = 32
DELIVERY_POLL_SECONDS = 0.5

log = logging.getLogger(__name__)


class WebhookSender:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._sending: dict[asyncio.Task[None], Webhook] = {}
        self._has_room = asyncio.Event()

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """Trusts the public authorities, and also the machine's own and `SSL_CERT_FILE`."""
        context = httpx.create_ssl_context(trust_env=False)
        context.load_default_certs()
        return context

    async def send_due(self) -> None:
        """Waits until a send ends or it is time to look again, and starts those that are due."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_room.wait(), DELIVERY_POLL_SECONDS)
        self._has_room.clear()
        for delivery, webhook in await run_in_threadpool(self._claim, [*self._sending.values()]):
            task = asyncio.create_task(self._deliver(delivery, webhook))
            self._sending[task] = webhook
            task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self._sending[task]
        self._has_room.set()

    def _claim(self, busy: list[Webhook]) -> list[tuple[Delivery, Webhook]]:
        with self._store.transaction() as session:
            place = func.row_number().over(partition_by=Delivery.webhook_id, order_by=Delivery.id)
            due = select(Delivery.id, place.label("place")).where(
                Delivery.next_attempt <= clock(session)
            )
            ranked = due.subquery()
            first = select(Delivery, Webhook).join(Webhook).join(ranked, ranked.c.id == Delivery.id)
            first = first.where(ranked.c.place <= MAX_SENDS_PER_WEBHOOK)
            found = session.execute(first.order_by(ranked.c.place, Delivery.id)).all()
        per_webhook = Counter(each.id for each in busy)
        per_project = Counter(each.project for each in busy)
        claimed = []
        for delivery, webhook in found:
            if (
                per_webhook[webhook.id] >= MAX_SENDS_PER_WEBHOOK
                or per_project[webhook.project] >= MAX_SENDS_PER_PROJECT
            ):
                continue
            with self._store.transaction() as session:
                claim = update(Delivery).filter_by(
                    id=delivery.id, next_attempt=delivery.next_attempt
                )
                claim = claim.values(next_attempt=clock(session) + CLAIM_SECONDS)
                if session.scalar(claim.returning(Delivery.id)):
                    claimed.append((delivery, webhook))
                    per_webhook[webhook.id] += 1
                    per_project[webhook.project] += 1
        return claimed

    async def _deliver(self, delivery: Delivery, webhook: Webhook) -> None:
        attempt: Document = {"at": now().isoformat(), "status": None, "error": None}
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                attempt["status"] = await self._post(delivery, webhook)
        except InputError as error:
            attempt["error"] = error.message
        except (OSError, httpx.HTTPError, UnicodeError) as error:
            attempt["error"] = _describe(error)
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
                    verify=self._tls, trust_env=False, timeout=httpx.Timeout(None, connect=4)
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


def _describe(error: Exception) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return (
            "The receiver's certificate is not trusted. For a private authority, the operator adds "
            "its certificate to the machine's, or names the file in SSL_CERT_FILE."
        )
    return f"The receiver could not be reached ({type(error).__name__})."
