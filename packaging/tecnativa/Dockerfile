# make build && docker build -t bulkhead-socket-proxy -f packaging/tecnativa/Dockerfile bin
FROM scratch
COPY bulkhead /bulkhead
EXPOSE 2375
ENTRYPOINT ["/bulkhead", "proxy", "--tecnativa"]
