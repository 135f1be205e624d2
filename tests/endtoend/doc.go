// Package endtoend runs whole jobs as processes between Kafka, PostgreSQL and S3, and
// compares their output with a sequential model's after kills, rescales and outages.
// The jobs are examples/revenue, and a relay from one topic to another. Kafka is kfake,
// and kcat reads it; PostgreSQL and MinIO are real.
//
// The flag -seed varies the input, the settings of each start and the faults, and
// -seeds runs several in a row.
package endtoend
