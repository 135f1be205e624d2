// Package base groups the leaves that the rest of weir builds on: mailboxes, the watchdog, guards
// around foreign code, size thresholds and the like. None of them knows what a job is.
//
// Of weir, they may import only each other and the public packages of plain data and contracts.
package base
