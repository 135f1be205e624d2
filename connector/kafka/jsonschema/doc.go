// Package jsonschema has the serde for JSON Schema in Confluent's wire format.
package jsonschema
