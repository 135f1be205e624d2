CREATE TABLE items (id int, name text, took interval, splits interval[]);
INSERT INTO items VALUES (1, '', '0', NULL);
CREATE TABLE weir_commits (job text, sink text, lineage text, epoch bigint NOT NULL, seq bigint NOT NULL, PRIMARY KEY (job, sink, lineage));
INSERT INTO weir_commits VALUES ('job', 'out', 'e55c43c814a7', 1, 1);
