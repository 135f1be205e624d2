// Weirjob is weir's side of "bench kafka-streams", and ../src/Peer.java the other. It is a program
// of its own so that its memory holds nothing of the bench.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/kafka"
)

var (
	broker   = flag.String("broker", "", "the broker, as host:port")
	input    = flag.String("input", "", "the topic of orders")
	output   = flag.String("output", "", "the topic of sums, and the job's name")
	dir      = flag.String("dir", "", "the checkpoint folder")
	interval = flag.Int("interval-ms", 1000, "the time between checkpoints")
	mark     = flag.Int("mark", 1<<30, "print a line after every so many orders")
	profile  = flag.String("cpuprofile", "", "write a CPU profile to this file")
)

type order struct {
	ID       string `json:"id"`
	Shop     string `json:"shop"`
	Customer string `json:"customer"`
	Product  string `json:"product"`
	Country  string `json:"country"`
	Payment  string `json:"payment"`
	Quantity int64  `json:"quantity"`
	Cents    int64  `json:"cents"`
	Placed   int64  `json:"placed"`
}

type sum struct{ Orders, Cents int64 }

func (s sum) add(o order) sum { return sum{s.Orders + 1, s.Cents + o.Quantity*o.Cents} }

type row struct {
	Shop   string `json:"shop"`
	Minute int64  `json:"minute"`
	Orders int64  `json:"orders"`
	Cents  int64  `json:"cents"`
}

func build(job *weir.Job) {
	seen := 0
	placed := func(o order) time.Time {
		seen++
		if seen%*mark == 0 {
			fmt.Println()
		}
		return time.UnixMilli(o.Placed)
	}
	cluster := kafka.Brokers(*broker)
	orders := weir.From(job, "orders", kafka.JSON[order](cluster, *input)).EventTime(placed, 10*time.Second)
	byShop := weir.KeyBy(orders, func(o order) string { return o.Shop })
	sums := weir.Aggregate(byShop.Tumbling(time.Minute), "sums", sum.add, nil)
	rows := weir.Map(sums, func(r weir.Result[string, sum]) row {
		return row{r.Key, r.Window.Start.UnixMilli(), r.Value.Orders, r.Value.Cents}
	})
	key := kafka.Key(kafka.String(), func(r *row) *string { return &r.Shop })
	weir.To(rows, "rows", kafka.JSONSink[row](cluster, *output).Fields(key))
}

func run() error {
	if *profile != "" {
		f, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	job := weir.NewJob(*output, weir.Config{CheckpointDir: *dir, Checkpoints: checkpoint.Config{Interval: time.Duration(*interval) * time.Millisecond}})
	build(job)
	return job.Run(ctx)
}

func main() {
	flag.Parse()
	slog.SetLogLoggerLevel(slog.LevelWarn)
	if err := run(); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}
