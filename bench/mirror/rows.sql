-- Each table has nine columns, and takes about 430 bytes a row with its indexes.
DROP DATABASE IF EXISTS shop;
CREATE DATABASE shop;
\c shop
CREATE TABLE customers AS SELECT n AS id, 'person' || n || '@corp.example' AS email, 'Name ' || left(md5(n::text), 12) AS name,
	'+44 ' || 7000000000 + n AS phone, 'DE' AS country, 'basic' AS plan,
	md5('a' || n) || repeat(' likes tea and long walks', 7) AS about, n % 1000 AS score, now() - n * interval '1 s' AS created
FROM generate_series(1, :rows) n;
CREATE TABLE orders AS SELECT n AS id, n AS customer, n % 999 || ' Long Street, Flat ' || left(md5(n::text), 6) AS address, 'Name ' || left(md5(n::text), 12) AS recipient,
	md5('c' || n) AS card, n % 10000 / 100.0 AS total, 'paid' AS status,
	md5('i' || n) || repeat(' one kettle, two cups;', 9) AS items, now() - n * interval '1 s' AS created
FROM generate_series(1, :rows) n;
ALTER TABLE customers ADD PRIMARY KEY (id), ADD UNIQUE (email);
ALTER TABLE orders ADD PRIMARY KEY (id), ADD FOREIGN KEY (customer) REFERENCES customers;
CREATE INDEX ON orders (customer);
VACUUM (ANALYZE, PARALLEL 0); -- Its workers would need more than a container's /dev/shm.
CHECKPOINT;
