// Package kafka reads and writes Kafka topics, exactly once.
//
//	cluster := kafka.Brokers("kafka-1:9092", "kafka-2:9092")
//	orders := weir.From(job, "orders", kafka.JSON[Order](cluster, "orders"))
//	weir.To(totals, "totals", kafka.JSONSink[Total](cluster, "totals"))
//
// A [Source] keeps its offsets in the job's checkpoints. A [Sink] keeps its output
// there until Kafka has proved the commit, so a transaction that the broker aborts is
// sent again.
package kafka
