-- There is no unique key: the sink needs none to write each row once.
CREATE TABLE revenue (
  shop   text        NOT NULL,
  minute timestamptz NOT NULL,
  orders bigint      NOT NULL,
  cents  bigint      NOT NULL
);
