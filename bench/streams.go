package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/testing/testserver"
)

const (
	orderPartitions = 4
	// ordersPerShop is how many orders of the backlog a shop has in a minute, on average.
	ordersPerShop = 10
	// While a job is being killed, a minute of livePerMinute orders arrives in each livePeriod.
	// So a window closes that often, and a job that is back has output to commit.
	livePerMinute = 1000
	livePeriod    = 100 * time.Millisecond
)

// streamsBroker has the settings that differ from a stock broker's.
var streamsBroker = testserver.KafkaOptions{
	JVM: []string{"-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"},
	Settings: map[string]string{
		// A group of one has nobody to wait for.
		"group.initial.rebalance.delay.ms": "0",
		// Kafka Streams dates its records by event time, so retention would delete them.
		"log.initial.task.delay.ms": "86400000",
	},
}

type streamsReport struct {
	Workload string         `json:"workload"`
	Events   int64          `json:"events"`
	Keys     int64          `json:"keys"`
	Rows     int            `json:"rows"`
	Weir     streamsFigures `json:"weir"`
	Streams  streamsFigures `json:"kafka_streams"`
	// Ratios are the figures of Kafka Streams over weir's.
	Ratios struct {
		CPU       float64 `json:"cpu"`
		SteadyCPU float64 `json:"steady_cpu"`
		Memory    float64 `json:"memory"`
		Recovery  float64 `json:"recovery"`
	} `json:"ratios"`
}

type streamsFigures struct {
	Seconds   float64 `json:"seconds"`
	CPU       float64 `json:"cpu_ns_per_event"`
	SteadyCPU float64 `json:"steady_cpu_ns_per_event"`
	PeakRSS   int64   `json:"peak_rss_mib"`

	Recovery    float64   `json:"recover_median_ms"`
	Recoveries  []float64 `json:"recover_ms"`
	LivePeakRSS int64     `json:"live_peak_rss_mib"`
}

// A streamsBench is a broker on which both contenders run, one at a time.
type streamsBench struct {
	settings
	work     string
	kafka    *testserver.Kafka
	producer *kgo.Client
}

// besideKafkaStreams runs one job on weir and on Kafka Streams. docs/performance.md has the method.
func besideKafkaStreams(s settings) (any, error) {
	feed := orderFeed{s.keys, ordersPerShop * s.keys}
	minutes := s.size / feed.perMinute
	switch {
	case runtime.GOOS != "linux":
		return nil, errors.New("kafka-streams needs Linux")
	case s.keys < 100 || minutes < 4:
		return nil, fmt.Errorf("kafka-streams needs 100 keys or more, and %d events or more for each", 4*ordersPerShop)
	case s.interval < time.Millisecond || s.interval > 5*time.Second:
		return nil, errors.New("-interval must be from 1ms to 5s, well below the transaction timeout of Kafka Streams")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	work, err := os.MkdirTemp("", "weir-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(work)
	b := &streamsBench{settings: s, work: work}
	b.kafka, err = testserver.LaunchKafka(ctx, streamsBroker)
	if err != nil {
		return nil, err
	}
	defer b.kafka.Close()
	b.producer, err = kgo.NewClient(kgo.SeedBrokers(b.broker()), kgo.DisableClientMetrics(),
		kgo.WithCompressor(javaLZ4{}), kgo.ProducerBatchMaxBytes(128<<10), kgo.MaxBufferedRecords(1<<20))
	if err != nil {
		return nil, err
	}
	defer b.producer.Close()
	return b.measure(ctx, feed, minutes)
}

func (b *streamsBench) broker() string { return b.kafka.Addresses()[0] }

func (b *streamsBench) measure(ctx context.Context, feed orderFeed, minutes int64) (r streamsReport, err error) {
	weir, streams, err := buildContenders(ctx, b.work)
	if err != nil {
		return r, err
	}
	rehearsal, err := b.preload(ctx, "rehearsal", orderFeed{b.keys, livePerMinute}, 50)
	if err != nil {
		return r, err
	}
	orders, err := b.preload(ctx, "orders", feed, minutes)
	if err != nil {
		return r, err
	}
	r = streamsReport{Workload: b.name, Events: feed.closing(minutes), Keys: b.keys, Rows: len(orders.model)}
	run := func(c contender, f *streamsFigures, flags ...string) error {
		if _, err := b.drain(ctx, c.name, c.rehearsal, rehearsal); err != nil {
			return fmt.Errorf("%s, rehearsal: %w", c.name, err)
		}
		*f, err = b.drain(ctx, c.name, slices.Concat(c.command, flags), orders)
		if err != nil {
			return fmt.Errorf("%s, backlog: %w", c.name, err)
		}
		if err := b.killRepeatedly(ctx, c, f); err != nil {
			return fmt.Errorf("%s, kills: %w", c.name, err)
		}
		fmt.Fprintf(os.Stderr, "%s: %+v\n", c.name, *f)
		return nil
	}
	if err := run(weir, &r.Weir, "-cpuprofile", b.profile); err != nil {
		return r, err
	}
	if err := run(streams, &r.Streams); err != nil {
		return r, err
	}
	if r.Weir.SteadyCPU == 0 {
		return r, errors.New("the outputs are equal, but the run was too short to give a figure; raise its events")
	}
	r.Ratios.CPU = round(r.Streams.CPU/r.Weir.CPU, 2)
	r.Ratios.SteadyCPU = round(r.Streams.SteadyCPU/r.Weir.SteadyCPU, 2)
	r.Ratios.Memory = round(float64(r.Streams.PeakRSS)/float64(r.Weir.PeakRSS), 2)
	r.Ratios.Recovery = round(r.Streams.Recovery/r.Weir.Recovery, 2)
	return r, nil
}

// A backlog is a topic that has been filled, with the rows that it should give.
type backlog struct {
	orderFeed
	topic   string
	minutes int64
	model   minuteSums
}

func (b *streamsBench) preload(ctx context.Context, topic string, feed orderFeed, minutes int64) (backlog, error) {
	if err := b.kafka.CreateTopics(ctx, orderPartitions, topic); err != nil {
		return backlog{}, err
	}
	var loading errgroup.Group
	loading.Go(func() error { return feed.produce(ctx, b.producer, topic, 0, feed.closing(minutes)) })
	model := feed.sums(minutes)
	return backlog{feed, topic, minutes, model}, loading.Wait()
}

// newJob makes the output topic of a job. It returns a reader for that, and the job's flags.
func (b *streamsBench) newJob(ctx context.Context, name, input string, mark int64) (*outputReader, []string, error) {
	topic := name + "-sums-of-" + input
	if err := b.kafka.CreateTopics(ctx, orderPartitions, topic); err != nil {
		return nil, nil, err
	}
	flags := []string{
		"-broker", b.broker(), "-input", input, "-output", topic, "-dir", filepath.Join(b.work, topic),
		"-interval-ms", fmt.Sprint(b.interval.Milliseconds()), "-mark", fmt.Sprint(mark),
	}
	out, err := newOutputReader(b.broker(), topic)
	return out, flags, err
}

// drain runs a job until it has committed all rows of a backlog, and measures its CPU and memory.
func (b *streamsBench) drain(ctx context.Context, name string, command []string, in backlog) (f streamsFigures, err error) {
	out, flags, err := b.newJob(ctx, name, in.topic, in.perMinute)
	if err != nil {
		return f, err
	}
	defer out.client.Close()
	job, err := startJob(ctx, slices.Concat(command, flags))
	if err != nil {
		return f, err
	}
	defer job.kill()
	if err := out.readCount(job.alive, len(in.model)); err != nil {
		return f, err
	}
	f.Seconds = seconds(time.Since(job.started))
	f.CPU = round(float64(job.cpu())/float64(in.closing(in.minutes)), 0)
	f.PeakRSS = job.peakMiB()
	job.stop()
	if int64(len(job.marks)) != in.minutes {
		return f, fmt.Errorf("the job has read %d minutes' worth of orders, and not %d; has it restarted?", len(job.marks), in.minutes)
	}
	// The first half is left out, since the JVM runs much of it before it has compiled the code.
	steady := job.marks[len(job.marks)/2-1:]
	f.SteadyCPU = round(float64(steady[len(steady)-1]-steady[0])/float64(int64(len(steady)-1)*in.perMinute), 0)
	return f, out.verify(ctx, in.model)
}

// killRepeatedly runs a job on orders that keep arriving, and measures its recoveries.
func (b *streamsBench) killRepeatedly(ctx context.Context, c contender, f *streamsFigures) error {
	feed, input := orderFeed{b.keys, livePerMinute}, "live-for-"+c.name
	if err := b.kafka.CreateTopics(ctx, orderPartitions, input); err != nil {
		return err
	}
	out, flags, err := b.newJob(ctx, c.name, input, 1<<30)
	if err != nil {
		return err
	}
	defer out.client.Close()
	command := slices.Concat(c.command, flags)
	job, err := startJob(ctx, command)
	if err != nil {
		return err
	}
	defer func() { job.kill() }()

	began := time.Now()
	finishLive := feed.startLive(ctx, b.producer, input, livePeriod)
	defer func() { _, _ = finishLive() }()
	for kill := range b.kills {
		// The job catches up, and commits input from two intervals later.
		due := firstMinute + int64((time.Since(began)+2*b.interval)/livePeriod)*minuteMS
		if err := out.readUntil(job.alive, func() bool { return out.newest >= due }); err != nil {
			return err
		}
		// The kills are spread evenly over the time between two commits.
		time.Sleep(b.interval * time.Duration(2*kill+1) / time.Duration(2*b.kills))
		f.LivePeakRSS = max(f.LivePeakRSS, job.peakMiB())
		killed := time.Now()
		job.kill()
		// A last commit of the killed process may show later, but its rows lie before these offsets.
		ends, err := kadm.NewClient(b.producer).ListEndOffsets(ctx, out.topic)
		if err := errors.Join(err, ends.Error()); err != nil {
			return err
		}
		next, err := startJob(ctx, command)
		if err != nil {
			return err
		}
		job = next
		if err := out.readBeyond(job.alive, ends); err != nil {
			return err
		}
		f.Recoveries = append(f.Recoveries, milliseconds(time.Since(killed)))
	}
	f.Recovery = round(median(f.Recoveries), 2)

	minutes, err := finishLive()
	if err != nil {
		return err
	}
	model := feed.sums(minutes)
	if err := out.readCount(job.alive, len(model)); err != nil {
		return err
	}
	job.stop()
	return out.verify(ctx, model)
}
