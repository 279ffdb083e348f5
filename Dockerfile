# The HTTP service. docs/production.md says how to run it.
FROM python:3.14-slim
ARG PIP_CONSTRAINT=constraints.txt PIP_NO_CACHE_DIR=1
WORKDIR /app
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY index_templates index_templates
COPY es_features es_features
RUN python -m pip install --quiet ".[serve]"

# Any other user will do too: it needs only to read the model, and to write to /tmp.
USER 65534:65534
EXPOSE 8000
# The first start compiles the kernels.
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
# Mount a job's output folder at /app/out, and set ES_FEATURES_TOKEN.
CMD ["es-features", "serve", "out", "--watch", "--host", "0.0.0.0", "--port", "8000"]
