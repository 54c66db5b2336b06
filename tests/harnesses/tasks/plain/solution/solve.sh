#!/bin/bash
echo $(($(cat /app/factor) * 7)) >/app/answer
curl -s http://example.com/ >/dev/null || true
