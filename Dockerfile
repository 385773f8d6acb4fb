FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends git openssh-client curl \
    && rm -rf /var/lib/apt/lists/*

# Add what your own agent needs here, since the workers run it.
COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src && rm -rf /src

RUN useradd --create-home --uid 10001 rsi \
    && install -d -o rsi -g rsi /var/lib/rsi /home/rsi/.cache \
    && git config --system safe.directory '*'
USER rsi
ENV RSI_HOME=/var/lib/rsi PYTHONUNBUFFERED=1
WORKDIR /srv/project
