# From the repository's root: docker build -f deploy/Dockerfile -t turnwheel:0.2.0 .
# docs/how-to/deployment.md shows how to add your own tools.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN python -m venv /opt/turnwheel
COPY . /src
RUN /opt/turnwheel/bin/pip install --no-cache-dir --constraint /src/constraints.txt "/src[all]"

FROM ${BASE}
# tini reaps the orphans of tools and MCP servers. bubblewrap is the shell tool's sandbox, which hides
# /usr/local and the worker's own Python, so the shell gets Debian's.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git python3 python-is-python3 tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 turnwheel \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp turnwheel \
    && install -d -o 10001 -g 10001 /var/lib/turnwheel
COPY --from=build /opt/turnwheel /opt/turnwheel
COPY deploy/example_tools.py /app/

# The root file system may be read-only, so caches go under /tmp.
ENV PATH=/opt/turnwheel/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
WORKDIR /app
USER 10001:10001
ENTRYPOINT ["tini", "--"]
CMD ["turnwheel", "worker", "example_tools:runtime"]
