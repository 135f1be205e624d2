"""Reads and writes with Confluent's serializers.

The input has the registry's URL, the Protobuf files, and what Go wrote for each case. The output
has what Python writes for the same values. It fails if Go's bytes do not give those values.
"""

import base64
import datetime
import decimal
import json
import sys
import uuid

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, message_factory, timestamp_pb2

given = json.load(sys.stdin)
client = SchemaRegistryClient({"url": given["url"]})
by_topic = {"subject.name.strategy.type": "TOPIC"}
written = {}


def exchange(case, serializer, deserializer, value):
    context = SerializationContext("python-" + case, MessageField.VALUE, [])
    written[case] = base64.b64encode(serializer(value, context)).decode()
    if deserializer:
        read = deserializer(base64.b64decode(given["written"][case]), SerializationContext("go-" + case, MessageField.VALUE))
        assert read == value, f"{case}: read {read!r}, want {value!r}"


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def avro(case, schema, value, references=()):
    schema = Schema(json.dumps(schema), "AVRO", list(references))
    exchange(case, AvroSerializer(client, schema, conf=by_topic), AvroDeserializer(client, conf=by_topic), value)


at = datetime.datetime(2024, 5, 6, 7, 8, 9, 123456, datetime.timezone.utc)
client.register_schema("line", Schema(json.dumps(record("shop.Line", sku="string", count="int")), "AVRO"))
invoice = record(
    "shop.Invoice",
    id={"type": "string", "logicalType": "uuid"},
    at={"type": "long", "logicalType": "timestamp-micros"},
    total={"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2},
    note=["null", "string"],
    lines={"type": "array", "items": "shop.Line"},
    rates={"type": "map", "values": "double"},
)
value = {
    "id": uuid.UUID(int=7),
    "at": at,
    "total": decimal.Decimal("-12.34"),
    "note": "café",
    "lines": [{"sku": "a", "count": -2}],
    "rates": {"vat": 0.19},
}
avro("avro", invoice, value, [SchemaReference("shop.Line", "line", 1)])
avro("avro-string", {"type": "string"}, "key")
avro("avro-bytes", {"type": "bytes"}, b"\x01\x02\x03")
# The fake registry tells a schema's GUID only in a look-up.
client_of_owner = SchemaRegistryClient({"url": given["url"]})
client_of_owner.register_schema("python-header-value", Schema('{"type": "string"}', "AVRO"))
in_header = {**by_topic, "auto.register.schemas": False, "schema.id.serializer": header_schema_id_serializer}
exchange("header", AvroSerializer(client, '{"type": "string"}', conf=in_header), None, "in a header")

pool = descriptor_pool.Default()
for file in given["files"]:
    pool.AddSerializedFile(base64.b64decode(file))
for case, name, fields in [
    ("protobuf", "shop.Order", {"id": "o", "total": {"cents": -5}, "at": timestamp_pb2.Timestamp(seconds=9), "counts": {"a": 1}}),
    ("protobuf-nested", "shop.Parcel.Label", {"text": "fragile"}),
]:
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
    exchange(case, ProtobufSerializer(message, client, by_topic), ProtobufDeserializer(message, by_topic, client), message(**fields))

line = {"title": "Line", "type": "object", "properties": {"sku": {"type": "string"}, "count": {"type": "integer"}}, "required": ["sku"]}
# Without a schema of its own, the deserializer validates against the one that Go registered.
deserializer = JSONDeserializer(None, schema_registry_client=client, conf=by_topic)
exchange("json", JSONSerializer(json.dumps(line), client, conf=by_topic), deserializer, {"sku": "é<", "count": 3})

json.dump(written, sys.stdout)
