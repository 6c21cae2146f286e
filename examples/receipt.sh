#!/bin/sh
# Sends one receipt, however often it is run:  receipt.sh shop@example.com ana@example.org
set -eu
curl --silent --show-error --fail-with-body "${POSTRIDER_URL:-http://127.0.0.1:8725}/api/v1/messages" \
    --header "Authorization: Bearer $POSTRIDER_API_KEY" \
    --header "Idempotency-Key: order-7-$2" \
    --json "{\"from\": \"$1\", \"to\": \"$2\", \"subject\": \"Your receipt\", \"text_body\": \"Thank you.\"}"
