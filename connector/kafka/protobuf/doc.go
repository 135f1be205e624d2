// Package protobuf has the serde for Protobuf in Confluent's wire format.
package protobuf
