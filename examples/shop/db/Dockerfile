FROM scratch
ADD rootfs.tar /
COPY start.sh schema.sql /
RUN mkdir -p /var/lib/postgresql && chown shop:shop /var/lib/postgresql && chmod 644 /start.sh /schema.sql
ENV PATH=/pgbin:/bin PGHOST=/tmp
USER shop
STOPSIGNAL SIGINT
CMD ["sh", "/start.sh"]
