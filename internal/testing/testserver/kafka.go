package testserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// kafkaVersion is the one that .ci/install-kafka installs by default.
const kafkaVersion = "4.2.2"

// kafkaPatience bounds a broker's start, which takes long on a busy machine.
const kafkaPatience = 3 * time.Minute

// KafkaJars returns the folder of Apache Kafka's jars: the one that WEIR_KAFKA_JARS names, or
// else the one that .ci/install-kafka fills. If the jars or Java are missing, the error says
// how to get them.
func KafkaJars() (string, error) {
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	dir := cmp.Or(os.Getenv("WEIR_KAFKA_JARS"), filepath.Join(cache, "weir-ci", "kafka-"+kafkaVersion))
	if _, err := exec.LookPath("java"); err != nil {
		return "", errors.New("needs a JDK, 17 or later, on the PATH to run Apache Kafka: install one, or run .ci/install-kafka")
	}
	if found, _ := filepath.Glob(filepath.Join(dir, "kafka_2.13-*.jar")); len(found) == 0 {
		return "", fmt.Errorf("needs Apache Kafka's jars in %s: run .ci/install-kafka, or name their folder in WEIR_KAFKA_JARS", dir)
	}
	return filepath.Abs(dir)
}

// RequireKafka skips the test if Java or Kafka's jars are missing, or fails it if
// WEIR_REQUIRE_SERVERS is set.
func RequireKafka(tb testing.TB) {
	tb.Helper()
	if _, err := KafkaJars(); err != nil {
		missing(tb, err)
	}
}

// KafkaOptions describe a cluster. The zero value is one broker on a stock JVM, with stock
// settings but for its addresses and replication.
type KafkaOptions struct {
	// Brokers is their number. Topics have a replica on each, and from three brokers on a write
	// needs all replicas but one.
	Brokers int
	// JVM has the flags for java, such as -Xmx1g.
	JVM []string
	// Settings go into each broker's server.properties.
	Settings map[string]string
	// Passwords, by user, give each broker a second listener that wants SASL/PLAIN. There a user may
	// do only what ACLs or the setting super.users allow. The first listener stays open to all.
	Passwords map[string]string
	// Front, if set, returns the address that a SASL listener tells clients of in place of its own,
	// such as that of a proxy.
	Front func(address string) string
}

// quickJVM gives up peak speed for a quick start.
var quickJVM = []string{"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms128m", "-Xmx512m"}

// QuickKafka returns the options for tests: a cluster that starts soon, and soon notices a dead
// broker or an expired transaction.
func QuickKafka(brokers int) KafkaOptions {
	return KafkaOptions{
		Brokers: brokers,
		JVM:     slices.Clone(quickJVM),
		Settings: map[string]string{
			"offsets.topic.num.partitions":                                "3",
			"transaction.state.log.num.partitions":                        "3",
			"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
			"group.initial.rebalance.delay.ms":                            "0",
			"broker.heartbeat.interval.ms":                                "500",
			"broker.session.timeout.ms":                                   "5000",
			"log.cleaner.dedupe.buffer.size":                              "4194304",
			"log.index.size.max.bytes":                                    "262144",
		},
	}
}

// A Kafka is a cluster of Apache Kafka in KRaft mode, in which each broker is a controller too.
// Brokers are numbered from 0, and the number is their node id.
// Calls that kill, freeze or start the same broker must not overlap.
type Kafka struct {
	options   KafkaOptions
	jars, dir string
	brokers   []*kafkaBroker
}

type kafkaBroker struct {
	address, controller string
	sasl, saslFront     string // the SASL listener's own address, and the one that clients get
	dir                 string
	process             *Process // nil until its first start
}

// StartKafka starts a cluster that lasts until the end of the test. It takes some seconds.
func StartKafka(tb testing.TB, options KafkaOptions) *Kafka {
	tb.Helper()
	RequireKafka(tb)
	k, err := LaunchKafka(tb.Context(), options)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := k.Close(); err != nil {
			tb.Error(err)
		}
	})
	return k
}

// LaunchKafka starts a cluster from the jars of [KafkaJars], and returns once it serves.
// The context bounds only the start. The cluster lasts until Close, and on Linux no longer than
// this process.
func LaunchKafka(ctx context.Context, options KafkaOptions) (*Kafka, error) {
	jars, err := KafkaJars()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "weir-kafka-")
	if err != nil {
		return nil, err
	}
	k := &Kafka{options: options, jars: jars, dir: dir}
	if err := k.launch(ctx); err != nil {
		return nil, errors.Join(err, k.Close())
	}
	return k, nil
}

func (k *Kafka) launch(ctx context.Context) error {
	count := max(k.options.Brokers, 1)
	for id := range count {
		b := &kafkaBroker{dir: filepath.Join(k.dir, strconv.Itoa(id))}
		for _, address := range []*string{&b.address, &b.controller, &b.sasl} {
			var err error
			if *address, err = freeAddress(); err != nil {
				return err
			}
		}
		b.saslFront = b.sasl
		if k.options.Front != nil {
			b.saslFront = k.options.Front(b.sasl)
		}
		k.brokers = append(k.brokers, b)
	}
	// With this first byte the id cannot begin with a dash, and be taken for a flag.
	clusterID := base64.RawURLEncoding.EncodeToString([]byte("w" + rand.Text()[:15]))
	starting, ctx := errgroup.WithContext(ctx)
	for id := range count {
		starting.Go(func() error {
			if err := k.format(ctx, id, clusterID); err != nil {
				return err
			}
			return k.Restart(ctx, id)
		})
	}
	return starting.Wait()
}

// format writes a broker's settings, and prepares its log folder.
func (k *Kafka) format(ctx context.Context, id int, clusterID string) error {
	b := k.brokers[id]
	var voters []string
	for id, b := range k.brokers {
		voters = append(voters, fmt.Sprintf("%d@%s", id, b.controller))
	}
	replicas := strconv.Itoa(len(k.brokers))
	inSync := strconv.Itoa(max(len(k.brokers)-1, 1))
	settings := map[string]string{
		"process.roles":                            "broker,controller",
		"node.id":                                  strconv.Itoa(id),
		"log.dirs":                                 filepath.ToSlash(filepath.Join(b.dir, "data")),
		"listeners":                                "PLAINTEXT://" + b.address + ",CONTROLLER://" + b.controller,
		"advertised.listeners":                     "PLAINTEXT://" + b.address,
		"controller.listener.names":                "CONTROLLER",
		"controller.quorum.voters":                 strings.Join(voters, ","),
		"default.replication.factor":               replicas,
		"offsets.topic.replication.factor":         replicas,
		"transaction.state.log.replication.factor": replicas,
		"min.insync.replicas":                      inSync,
		"transaction.state.log.min.isr":            inSync,
	}
	maps.Copy(settings, k.options.Settings)
	if len(k.options.Passwords) > 0 {
		b.addSASL(settings, k.options.Passwords)
	}
	var properties []byte
	for name, value := range settings {
		properties = fmt.Appendf(properties, "%s=%s\n", name, value)
	}
	if err := errors.Join(os.Mkdir(b.dir, 0o700), os.WriteFile(b.properties(), properties, 0o600)); err != nil {
		return err
	}
	_, err := k.runJava(ctx, nil, "kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", b.properties())
	return err
}

func (b *kafkaBroker) addSASL(settings, passwords map[string]string) {
	login := []string{"org.apache.kafka.common.security.plain.PlainLoginModule", "required"}
	for user, password := range passwords {
		login = append(login, fmt.Sprintf("user_%s=%q", user, password))
	}
	settings["listeners"] += ",SASL_PLAINTEXT://" + b.sasl
	settings["advertised.listeners"] += ",SASL_PLAINTEXT://" + b.saslFront
	settings["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT"
	settings["sasl.enabled.mechanisms"] = "PLAIN"
	settings["listener.name.sasl_plaintext.plain.sasl.jaas.config"] = strings.Join(login, " ") + ";"
	settings["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	// Whoever comes through another listener is anonymous, and so are the brokers among themselves.
	settings["super.users"] = strings.TrimSuffix("User:ANONYMOUS;"+settings["super.users"], ";")
}

func (b *kafkaBroker) properties() string { return filepath.Join(b.dir, "server.properties") }

// java has nothing of this process's environment, where JAVA_TOOL_OPTIONS might open a JMX port.
func (k *Kafka) java(ctx context.Context, flags []string, args ...string) *exec.Cmd {
	common := []string{"-cp", filepath.Join(k.jars, "*"), "-Djava.io.tmpdir=" + k.dir, "-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true"}
	cmd := exec.CommandContext(ctx, "java", slices.Concat(common, flags, args)...)
	cmd.Dir = k.dir
	cmd.Env = []string{"HOME=" + k.dir}
	dieWithParent(cmd)
	return cmd
}

// Restart starts a broker on its old port and data, and waits until it serves. If it runs, it is
// killed first. Of three brokers, one serves only while another one runs.
func (k *Kafka) Restart(ctx context.Context, id int) error {
	k.Kill(id)
	b := k.brokers[id]
	p := &Process{Cmd: k.java(context.WithoutCancel(ctx), k.options.JVM, "kafka.Kafka", b.properties()), Exited: make(chan struct{}), logPath: filepath.Join(b.dir, "log")}
	log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	p.Stdout, p.Stderr = log, log
	started := make(chan error)
	go func() {
		defer close(p.Exited)
		// Linux kills the broker when the thread that has started it ends, so this one must last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.Start()
		started <- err
		if err == nil {
			_ = p.Wait() // it is meant to be killed
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	b.process = p
	return k.awaitServing(ctx, id)
}

// awaitServing waits until a broker lists itself, which it does once the controller lets it lead.
func (k *Kafka) awaitServing(ctx context.Context, id int) error {
	b := k.brokers[id]
	client, err := kgo.NewClient(kgo.SeedBrokers(b.address), kgo.DisableClientMetrics())
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, kafkaPatience)
	defer cancel()
	for ; ; time.Sleep(50 * time.Millisecond) {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{}
		response, err := request.RequestWith(ctx, client.SeedBrokers()[0])
		if err == nil && slices.ContainsFunc(response.Brokers, func(b kmsg.MetadataResponseBroker) bool { return int(b.NodeID) == id }) {
			return nil
		}
		if b.process.Ended() || ctx.Err() != nil {
			return fmt.Errorf("broker %d does not serve: %w\n%s", id, cmp.Or(err, ctx.Err(), os.ErrProcessDone), k.Log(id))
		}
	}
}

// Addresses returns each broker's host and port, which stay the same after a Restart.
func (k *Kafka) Addresses() (addresses []string) {
	for _, b := range k.brokers {
		addresses = append(addresses, b.address)
	}
	return addresses
}

// SASLAddresses returns those of the listeners that [KafkaOptions.Passwords] adds.
func (k *Kafka) SASLAddresses() (addresses []string) {
	for _, b := range k.brokers {
		addresses = append(addresses, b.saslFront)
	}
	return addresses
}

// Pid returns the id of a broker's latest process.
func (k *Kafka) Pid(id int) int { return k.brokers[id].process.Process.Pid }

// Log returns a broker's warnings and errors so far.
func (k *Kafka) Log(id int) string { return k.brokers[id].process.Log() }

// Kill ends a broker at once, if it runs.
func (k *Kafka) Kill(id int) {
	if p := k.brokers[id].process; p != nil {
		p.Kill()
	}
}

// Freeze stops a broker's process, whose connections stay open. It needs Linux.
func (k *Kafka) Freeze(id int) error { return freeze(k.brokers[id].process.Process) }

// Thaw lets a frozen broker go on.
func (k *Kafka) Thaw(id int) error { return thaw(k.brokers[id].process.Process) }

// Close ends the brokers, and removes their files.
func (k *Kafka) Close() error {
	for id := range k.brokers {
		k.Kill(id)
	}
	return os.RemoveAll(k.dir)
}

// CreateTopics creates topics with a replica on each broker, and waits until their leaders serve them.
func (k *Kafka) CreateTopics(ctx context.Context, partitions int32, topics ...string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Addresses()...), kgo.DisableClientMetrics(), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	ctx, cancel := context.WithTimeout(ctx, kafkaPatience)
	defer cancel()
	created, err := admin.CreateTopics(ctx, partitions, -1, nil, topics...)
	if err := cmp.Or(err, created.Error()); err != nil {
		return fmt.Errorf("create the topics %q: %w", topics, err)
	}
	// The controller answers before the brokers know of the topics.
	for ; ; time.Sleep(10 * time.Millisecond) {
		ends, err := admin.ListEndOffsets(ctx, topics...)
		err = cmp.Or(err, ends.Error())
		if err == nil && !slices.ContainsFunc(topics, func(topic string) bool { return len(ends[topic]) < int(partitions) }) {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("the topics %q are not served: %w", topics, cmp.Or(err, ctx.Err()))
		}
	}
}
