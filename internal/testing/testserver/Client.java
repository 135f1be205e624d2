import java.io.BufferedOutputStream;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.LongSerializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Runs Kafka's own clients for javaclient.go. Bytes travel in base64, and null as a dash. */
public class Client {
    static final PrintStream out = new PrintStream(new BufferedOutputStream(System.out));

    public static void main(String[] args) throws Exception {
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", args[1], "enable.metrics.push", false));
        switch (args[0]) {
            case "consume" -> consume(settings, args[2]);
            case "produce" -> produce(settings, args[2]);
            default -> throw new IllegalArgumentException(args[0]);
        }
        out.flush();
    }

    /** Prints the committed records, up to the last stable offsets. */
    static void consume(Map<String, Object> settings, String topic) {
        settings.putAll(Map.of("isolation.level", "read_committed", "allow.auto.create.topics", false, "fetch.max.wait.ms", 50));
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            List<TopicPartition> partitions = consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
            if (partitions.isEmpty()) {
                throw new IllegalArgumentException("there is no topic " + topic);
            }
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
                for (var r : consumer.poll(Duration.ofMillis(100))) {
                    out.println(r.partition() + " " + r.offset() + " " + r.timestamp() + " " + encode(r.key()) + " " + encode(r.value()));
                }
            }
        }
    }

    /** Sends a record for each line of input, which has the key's type, the key and the value. */
    static void produce(Map<String, Object> settings, String topic) throws Exception {
        var strings = new StringSerializer();
        var longs = new LongSerializer();
        settings.put("linger.ms", 0);
        try (var producer = new KafkaProducer<Object, String>(settings, (t, key) -> key instanceof Long n ? longs.serialize(t, n) : strings.serialize(t, (String) key), strings)) {
            var sent = new BufferedReader(new InputStreamReader(System.in)).lines().map(line -> {
                var fields = line.split(" ", -1);
                Object key = fields[0].equals("int64") ? (Object) Long.valueOf(decode(fields[1])) : decode(fields[1]);
                return producer.send(new ProducerRecord<>(topic, key, decode(fields[2])));
            }).toList();
            for (var result : sent) {
                result.get();
            }
        }
    }

    static String encode(byte[] bytes) {
        return bytes == null ? "-" : Base64.getEncoder().encodeToString(bytes);
    }

    static String decode(String text) {
        return new String(Base64.getDecoder().decode(text), java.nio.charset.StandardCharsets.UTF_8);
    }
}
