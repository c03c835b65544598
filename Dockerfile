# Any glibc image with Python 3.11 or later and its venv module. The node's NVML needs glibc.
ARG BASE=docker.io/library/python:3.13-slim-trixie

FROM ${BASE} AS build
RUN python3 -m venv /opt/pip && python3 -m venv --without-pip /opt/swaplens
ENV INSTALL="/opt/pip/bin/pip --python /opt/swaplens/bin/python install --no-cache-dir"
COPY requirements.lock /src/
# The root file system is read-only at run time, so pip's bytecode stays. The Kubernetes client's
# asyncio twin, which is a third of the environment, does not.
RUN $INSTALL --require-hashes --only-binary :all: -r /src/requirements.lock \
    && rm -r /opt/swaplens/lib/python3*/site-packages/kubernetes/aio
COPY . /src/
RUN $INSTALL --no-deps /src && /opt/swaplens/bin/swaplens --version

FROM ${BASE}
# Python's own images ship the standard library uncompiled, which would slow every start.
RUN python3 -m compileall -q -x '/(test|lib2to3|site-packages)/' \
    "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/swaplens /opt/swaplens
ENV PATH=/opt/swaplens/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
EXPOSE 10410
ENTRYPOINT ["swaplens"]
CMD ["serve"]
