FROM registry.example.com:5000/shell
WORKDIR /app
RUN printf '#!/bin/sh\nexec sh "$@"\n' > /bin/bash && chmod +x /bin/bash && echo 6 > factor
