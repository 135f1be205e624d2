package testserver

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

//go:embed Client.java
var javaClient []byte

// JavaConsume returns what Kafka's own consumer reads from a topic with read_committed, up to the
// first open transaction of each partition. The records lack their headers.
// Each call starts a JVM, which takes seconds.
func (k *Kafka) JavaConsume(ctx context.Context, topic string) ([]*kgo.Record, error) {
	out, err := k.runClient(ctx, nil, "consume", topic)
	if err != nil {
		return nil, err
	}
	var records []*kgo.Record
	for line := range strings.Lines(out) {
		r := &kgo.Record{Topic: topic}
		var millis int64
		var keyErr, valueErr error
		_, err := fmt.Sscan(line, &r.Partition, &r.Offset, &millis)
		fields := strings.Split(strings.TrimRight(line, "\r\n"), " ")
		if err != nil || len(fields) != 5 {
			return nil, fmt.Errorf("the Java consumer has printed %q", line)
		}
		r.Timestamp = time.UnixMilli(millis)
		r.Key, keyErr = decodeNullable(fields[3])
		r.Value, valueErr = decodeNullable(fields[4])
		if err := errors.Join(keyErr, valueErr); err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}

func decodeNullable(text string) ([]byte, error) {
	if text == "-" {
		return nil, nil
	}
	return base64.StdEncoding.DecodeString(text)
}

// A JavaRecord is a record for [Kafka.JavaProduce].
type JavaRecord struct{ line string }

// Keyed returns a record whose key goes through Java's StringSerializer or LongSerializer.
func Keyed[K string | int64](key K, value string) JavaRecord {
	encode := base64.StdEncoding.EncodeToString
	return JavaRecord{fmt.Sprintf("%T %s %s\n", key, encode(fmt.Append(nil, key)), encode([]byte(value)))}
}

// JavaProduce writes records with Kafka's own producer, which chooses their partitions.
// Each call starts a JVM, which takes seconds.
func (k *Kafka) JavaProduce(ctx context.Context, topic string, records ...JavaRecord) error {
	var input []byte
	for _, r := range records {
		input = append(input, r.line...)
	}
	_, err := k.runClient(ctx, input, "produce", topic)
	return err
}

func (k *Kafka) runClient(ctx context.Context, input []byte, command, topic string) (string, error) {
	dir, err := os.MkdirTemp(k.dir, "client-")
	if err != nil {
		return "", err
	}
	source := filepath.Join(dir, "Client.java")
	if err := os.WriteFile(source, javaClient, 0o600); err != nil {
		return "", err
	}
	return k.runJava(ctx, input, source, command, strings.Join(k.Addresses(), ","), topic)
}

// runJava runs a program with Kafka's jars to its end, and returns its output.
func (k *Kafka) runJava(ctx context.Context, input []byte, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaPatience)
	defer cancel()
	cmd := k.java(ctx, quickJVM, args...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("java %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), nil
}
