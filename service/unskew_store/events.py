"""Turn ended jobs into webhook deliveries, in the transaction that ends them."""

from sqlalchemy import select
from sqlalchemy.orm import Session, defer

from unskew_store.records import Delivery, Document, Job, Webhook, new_id, now

EVENT_OF_VERDICT = {
    "pass": "audit.passed",
    "fail": "audit.failed",
    "insufficient_evidence": "audit.insufficient_evidence",
}


def queue_deliveries(session: Session, job_ids: list[str]) -> None:
    listening = select(Job, Webhook).join(Webhook, Webhook.project == Job.project)
    listening = listening.options(defer(Job.result), defer(Job.overview))
    for job, webhook in session.execute(listening.where(Job.id.in_(job_ids))).all():
        verdict = (job.figures or {}).get("verdict", "")
        for event in (f"job.{job.state}", EVENT_OF_VERDICT.get(verdict)):
            if event in webhook.events:
                payload = {"type": event, "timestamp": now().isoformat(), "data": _data(job)}
                session.add(
                    Delivery(
                        id=new_id("msg"),
                        project=job.project,
                        webhook_id=webhook.id,
                        payload=payload,
                    )
                )


def _data(job: Job) -> Document:
    figures = job.figures or {}
    return {
        "job_id": job.id,
        "kind": job.kind,
        "state": job.state,
        "schedule_id": job.schedule_id,
        "due_at": job.due_at and job.due_at.isoformat(),
        "verdict": figures.get("verdict"),
        "summary": figures.get("summary"),
        "error": job.error,
    }
