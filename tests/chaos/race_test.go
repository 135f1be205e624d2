//go:build race

package chaos

// scaled returns the share of some trials for which the race detector leaves time.
func scaled(trials int) int { return trials / 5 }
