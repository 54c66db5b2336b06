# Jupyter kernels for e2b-code-interpreter. Build it with:
#   airlock template build -t code-interpreter-v1 --allow @pip --ready-port 49999 templates/code-interpreter
ARG BASE=base
# A template that has the packages already can take the place of the first stage.
ARG PACKAGES=installed

FROM ${BASE} AS installed
COPY requirements.txt /opt/interpreter/
RUN pip install --no-cache-dir --disable-pip-version-check --requirement /opt/interpreter/requirements.txt

FROM ${PACKAGES}
COPY interpreter/*.py /opt/interpreter/
CMD ["python3", "/opt/interpreter/server.py"]
