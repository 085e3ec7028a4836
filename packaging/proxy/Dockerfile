# make build && docker build -t bulkhead-proxy -f packaging/proxy/Dockerfile bin
FROM scratch
COPY bulkhead /bulkhead
# The proxy and its health check both read this. Mount a folder or a volume at /run/bulkhead.
ENV BULKHEAD_LISTEN=unix:///run/bulkhead/docker.sock
WORKDIR /run/bulkhead
HEALTHCHECK --interval=10s --timeout=6s CMD ["/bulkhead", "proxy", "health"]
ENTRYPOINT ["/bulkhead", "proxy"]
