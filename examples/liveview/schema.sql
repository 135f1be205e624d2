-- In the source's database, on a server with wal_level = logical.
CREATE TABLE customers (id bigint PRIMARY KEY, segment text);
CREATE TABLE orders (id bigint PRIMARY KEY, customer_id bigint, cents bigint);

-- In the sink's database, which may be the same.
CREATE TABLE revenue (segment text PRIMARY KEY, orders bigint, cents bigint);
CREATE TABLE top_customers (place int PRIMARY KEY, customer_id bigint, cents bigint);
