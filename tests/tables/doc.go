// Package tables compares package table with PostgreSQL. Random queries run over random transactions
// under faults, and what they have committed at each checkpoint must be PostgreSQL's answer to the
// same query after the same transaction.
//
// The flag -queries sets how many there are, and -first-query the seed of the first.
package tables
