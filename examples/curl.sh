#!/usr/bin/env bash
# Register data and a model, audit it now and every Monday, and save the report.
# Usage: curl.sh TRAIN TEST, with UNSKEW_URL and UNSKEW_API_KEY set. Needs jq.
set -euo pipefail

api() { curl -sS --fail-with-body -H "Authorization: Bearer $UNSKEW_API_KEY" "$UNSKEW_URL/v1/$1" "${@:2}"; }

api datasets -F "file=@$1" -F name=loans-train >/dev/null
api datasets -F "file=@$2" -F name=loans-test >/dev/null
api models --json '{"name": "loans", "train_dataset_id": "loans-train@latest",
                    "label": "approved", "favorable": ["yes"]}' >/dev/null

schedule=$(api schedules --json '{"cron": "0 6 * * 1", "timezone": "Europe/Berlin", "job": {
    "kind": "audit", "model_id": "loans@latest", "eval_dataset_id": "loans-test@latest",
    "sensitive": ["sex", "employment"]}}' | jq -r .id)
job=$(api "schedules/$schedule/run" -X POST | jq -r .id)

api "jobs/$job?wait=300" | jq -r '.result.summary // .error.detail'
api "jobs/$job/report" >report.html
