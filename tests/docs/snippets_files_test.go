package docs

import (
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/connector/parquet"
)

// docs/files.md

func _(job *weir.Job) weir.Stream[filesTrip] {
	type Payment = filesTrip
	payments := weir.From(job, "payments", file.CSV[Payment]("in/*.csv.gz").Follow())
	return payments
}

// docs/file-sinks.md

type filesTrip struct {
	Start time.Time `parquet:"pickup_at"`
}

func _(trips weir.Stream[filesTrip], start func(filesTrip) time.Time, city func(filesTrip) string) {
	file.ToJSONLines(trips, "trips", "s3://lake/trips").Zstd().
		PartitionByTime("day", 24*time.Hour, start).
		PartitionBy("city", city)
}

// docs/parquet.md

func _(job *weir.Job, start func(filesTrip) time.Time) weir.Stream[filesTrip] {
	type Trip = filesTrip
	source := parquet.Read[Trip]("s3://lake/raw").OrderBy("pickup_at")
	trips := weir.From(job, "raw", source).EventTime(start, time.Hour)
	return trips
}
