// Package registry is a client of a schema registry that has Confluent's API. The serdes of the
// packages avro, protobuf and jsonschema take one, and a job needs only one.
//
// A registry that is away is a [restart.Outage], and a request that it refuses is
// [restart.Permanent]. Only an id that it does not know is the fault of a record.
package registry
