// Package testing groups what only tests and package weirtest use: the chaos harness, shared
// assertions, and real servers, clusters and certificates on loopback.
//
// They may import package weir, and every folder of internal.
package testing
