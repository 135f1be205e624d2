// Package rollup tests examples/rollup as its users meet it: as a process that
// is started, signalled and killed. The flag -seed varies the random
// choices.
package rollup
