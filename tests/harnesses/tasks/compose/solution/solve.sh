#!/bin/bash
echo $(($(cat /app/factor) * $(wget -qO- http://web/))) >/app/answer
wget -qO- http://example.com/ || true
