# docker build -t absa:local .                       on a CPU
# docker build -t absa-cuda:local --target cuda .    on an NVIDIA GPU
# --build-arg WITH_BASE_MODEL=1                      with the 1.1 GB that model = "accurate" would download

# Any image with glibc, and Python 3.11 or later as python3 with its venv module.
ARG BASE_IMAGE=docker.io/library/python:3.12-slim-bookworm


FROM ${BASE_IMAGE} AS builder
# For a mirror of PyPI: PIP_INDEX_URL and UV_DEFAULT_INDEX, both.
ARG PIP_INDEX_URL
ARG UV_DEFAULT_INDEX
# Bytecode is compiled now, since a read-only root would compile it at every start.
ENV UV_COMPILE_BYTECODE=1 \
    UV_CONSTRAINT=/src/requirements.lock \
    UV_LINK_MODE=copy \
    UV_SYSTEM_CERTS=1 \
    VIRTUAL_ENV=/opt/absa
RUN python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir uv==0.14.0 \
    && python3 -m venv --without-pip /opt/absa
WORKDIR /src
COPY pyproject.toml requirements.lock ./


FROM builder AS cpu-packages
# PyPI's torch brings gigabytes of CUDA. This index has the same version without it.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN --mount=type=cache,target=/root/.cache/uv \
    /opt/uv/bin/uv pip install --no-deps --default-index "${TORCH_INDEX}" torch \
    && /opt/uv/bin/uv pip install --requirement pyproject.toml --extra accurate --extra msk \
    && rm -rf /opt/absa/lib/python3*/site-packages/torch/include


FROM builder AS cuda-packages
RUN --mount=type=cache,target=/root/.cache/uv \
    /opt/uv/bin/uv pip install --requirement pyproject.toml --extra accurate --extra msk


# Apart from its dependencies, so that a new version of absa is one small layer.
FROM builder AS absa
COPY . .
RUN /opt/uv/bin/uv pip install --no-cache --no-deps .


FROM absa AS base-model
ARG WITH_BASE_MODEL
ARG HF_ENDPOINT=https://huggingface.co
RUN mkdir /opt/base-model \
    && if [ -n "${WITH_BASE_MODEL}" ]; then \
        /opt/uv/bin/uv pip install --no-cache huggingface-hub \
        && /opt/absa/bin/python -m absa_nn.fetch /opt/base-model \
        && chmod -R a+rX /opt/base-model; \
    fi


FROM ${BASE_IMAGE} AS runtime
ARG WITH_BASE_MODEL
COPY --from=base-model /opt/base-model /opt/base-model
ENV PATH=/opt/absa/bin:$PATH \
    ABSA_BASE_MODEL=${WITH_BASE_MODEL:+/opt/base-model} \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/opt/compiled \
    PYTHONUNBUFFERED=1
# No shell in between, so that SIGTERM reaches the worker.
ENTRYPOINT ["absa"]
CMD ["worker"]


# CUDA's libraries come in torch's wheels, and the driver from the node.
FROM runtime AS cuda
ENV ABSA_DEVICE=cuda \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=cuda-packages /opt/absa /opt/absa
COPY --from=absa /opt/absa /opt/absa
RUN python -m absa_nn.precompile && rm -rf /tmp/.cache
USER 65532:65532


# The last stage is the default.
FROM runtime AS cpu
COPY --from=cpu-packages /opt/absa /opt/absa
COPY --from=absa /opt/absa /opt/absa
RUN python -m absa_nn.precompile && rm -rf /tmp/.cache
USER 65532:65532
