import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindowedKStream;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.processor.TimestampExtractor;
import org.apache.kafka.streams.processor.internals.DefaultKafkaClientSupplier;
import org.apache.kafka.streams.state.WindowStore;

/** The Kafka Streams side of "bench kafka-streams". It takes the flags of ../weirjob. */
public final class Peer {
  static final Duration WINDOW = Duration.ofMinutes(1);
  static final Duration GRACE = Duration.ofSeconds(10);

  public static final class Order {
    public String id, shop, customer, product, country, payment;
    public long quantity, cents, placed;
  }

  public static final class Row {
    public String shop;
    public long minute, orders, cents;

    Row(Windowed<String> key, Sum sum) {
      shop = key.key();
      minute = key.window().start();
      orders = sum.orders;
      cents = sum.cents;
    }
  }

  record Sum(long orders, long cents) {
    static final Sum ZERO = new Sum(0, 0);

    // The store encodes and decodes a sum for each order, so that is not done with JSON.
    static final Serde<Sum> SERDE = Serdes.serdeFrom(
        (topic, s) -> s == null ? null : ByteBuffer.allocate(16).putLong(s.orders).putLong(s.cents).array(),
        (topic, bytes) -> bytes == null ? null : decode(ByteBuffer.wrap(bytes)));

    static Sum decode(ByteBuffer b) {
      return new Sum(b.getLong(), b.getLong());
    }

    Sum add(Order o) {
      return new Sum(orders + 1, cents + o.quantity * o.cents);
    }
  }

  static final ObjectMapper MAPPER = new ObjectMapper();

  static <T> Serde<T> json(Class<T> type) {
    ObjectReader reader = MAPPER.readerFor(type);
    ObjectWriter writer = MAPPER.writerFor(type);
    return Serdes.serdeFrom(
        (topic, value) -> {
          try {
            return writer.writeValueAsBytes(value);
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        },
        (topic, bytes) -> {
          try {
            return reader.readValue(bytes);
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        });
  }

  /** Takes an order's time, and prints a line after every so many orders. */
  static final class Placed implements TimestampExtractor {
    private final long mark;
    private long seen;

    Placed(long mark) {
      this.mark = mark;
    }

    @Override
    public long extract(ConsumerRecord<Object, Object> record, long partitionTime) {
      if (++seen % mark == 0) {
        System.out.println();
      }
      return ((Order) record.value()).placed;
    }
  }

  static Topology topology(Map<String, String> flags, Properties settings) {
    StreamsBuilder builder = new StreamsBuilder();
    Placed placed = new Placed(Long.parseLong(flags.get("-mark")));
    TimeWindowedKStream<String, Order> windows = builder
        .stream(flags.get("-input"), Consumed.with(Serdes.String(), json(Order.class)).withTimestampExtractor(placed))
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE));
    Materialized<String, Sum, WindowStore<Bytes, byte[]>> store =
        Materialized.<String, Sum, WindowStore<Bytes, byte[]>>as("sums")
            .withKeySerde(Serdes.String())
            .withValueSerde(Sum.SERDE)
            .withStoreType(Materialized.StoreType.valueOf((String) settings.remove("peer.store")))
            // With the least retention, a store in memory drops a window just before it is emitted.
            .withRetention(WINDOW.plus(GRACE).plus(GRACE));
    if (settings.getProperty("statestore.cache.max.bytes").equals("0")) {
      store.withCachingDisabled();
    }
    boolean suppress = Boolean.parseBoolean((String) settings.remove("peer.suppress"));
    KTable<Windowed<String>, Sum> sums = windows
        .emitStrategy(suppress ? EmitStrategy.onWindowUpdate() : EmitStrategy.onWindowClose())
        .aggregate(() -> Sum.ZERO, (shop, order, sum) -> sum.add(order), store);
    if (suppress) {
      sums = sums.suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()));
    }
    sums.toStream()
        .map((key, sum) -> KeyValue.pair(key.key(), new Row(key, sum)))
        .to(flags.get("-output"), Produced.with(Serdes.String(), json(Row.class)));
    return builder.build();
  }

  /**
   * Gives the one producer the same transactional id in every process. Kafka Streams does so only
   * for a job with a store on disk. Otherwise the transaction of a killed process holds all output
   * back until it times out.
   */
  static final class StableProducerId extends DefaultKafkaClientSupplier {
    private final String id;

    StableProducerId(String id) {
      this.id = id;
    }

    @Override
    public Producer<byte[], byte[]> getProducer(Map<String, Object> config) {
      Map<String, Object> changed = new HashMap<>(config);
      changed.put("transactional.id", id);
      return super.getProducer(changed);
    }
  }

  public static void main(String[] args) throws IOException {
    Map<String, String> flags = new HashMap<>();
    for (int i = 0; i < args.length; i += 2) {
      flags.put(args[i], args[i + 1]);
    }
    Properties settings = new Properties();
    settings.load(Peer.class.getResourceAsStream("streams.properties"));
    for (String setting : System.getenv().getOrDefault("PEER_CONF", "").split(" ")) {
      if (!setting.isEmpty()) {
        String[] parts = setting.split("=", 2);
        settings.put(parts[0], parts[1]);
      }
    }
    settings.put("application.id", flags.get("-output"));
    settings.put("bootstrap.servers", flags.get("-broker"));
    settings.put("state.dir", flags.get("-dir"));
    settings.put("commit.interval.ms", flags.get("-interval-ms"));

    KafkaStreams streams = new KafkaStreams(topology(flags, settings), settings, new StableProducerId(flags.get("-output")));
    streams.setStateListener((state, before) -> {
      if (state == KafkaStreams.State.ERROR) {
        Runtime.getRuntime().halt(1);
      }
    });
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }
}
