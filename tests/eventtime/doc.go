// Package eventtime tests time, watermarks and windows in whole jobs, through
// the public API.
package eventtime
