FROM scratch
ADD rootfs.tar /
ENV PATH=/pgbin:/bin
USER shop
# As process 1, httpd would ignore SIGTERM; it has nothing to save.
STOPSIGNAL SIGKILL
CMD ["httpd", "-f", "-p", "8080", "-h", "/www"]
