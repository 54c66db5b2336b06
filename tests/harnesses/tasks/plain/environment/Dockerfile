FROM base
WORKDIR /app
RUN echo 6 > factor
