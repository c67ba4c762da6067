# From the root of a clone: docker build -f deploy/Dockerfile -t lunglens .

FROM python:3.11-slim AS build
WORKDIR /clone
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY src src
RUN python -m venv /opt/lunglens \
    && /opt/lunglens/bin/pip install --no-cache-dir --constraint requirements.lock ".[serve]"

FROM python:3.11-slim
COPY --from=build /opt/lunglens /opt/lunglens
RUN useradd --system --uid 10001 lunglens && install -d -m 0700 -o lunglens /data
USER 10001
VOLUME /data
EXPOSE 8000 11112

# A container must listen beyond loopback, so it starts only with TLS or --behind-proxy.
ENTRYPOINT ["/opt/lunglens/bin/lunglens", "serve", "--data-dir", "/data", "--host", "0.0.0.0"]
CMD ["--tls-cert", "/tls/cert.pem", "--tls-key", "/tls/key.pem"]
