// Package avro has the serde for Avro in Confluent's wire format.
//
// Struct tags are those of github.com/twmb/avro, such as `avro:"name,alias=old,default=0"`,
// `avro:"at,timestamp-micros"` and `avro:"price,decimal(10,2)"`.
package avro
