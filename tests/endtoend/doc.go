// Package endtoend runs whole jobs as processes between Kafka, PostgreSQL and S3, and
// compares their output with a sequential model's after kills, rescales and outages.
// The jobs are examples/revenue, and a relay from one topic to another. PostgreSQL and
// MinIO are real. In TestExactResults, Kafka is kfake, and kcat reads it.
//
// TestStormOnApacheKafka runs only if the flag -kills asks for some. It kills the job and a
// real broker, each time with output under way. With -brokers 3 it also freezes one, and kills
// two at once. Kafka's own consumer checks the relay's output.
//
// The flag -seed varies the input, the settings of each start and the faults, and
// -seeds runs several in a row.
package endtoend
