// Package shoppb has messages for tests.
package shoppb

//go:generate protoc -I .. --go_out=.. --go_opt=paths=source_relative shoppb/money.proto shoppb/order.proto
