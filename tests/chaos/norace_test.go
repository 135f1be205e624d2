//go:build !race

package chaos

func scaled(trials int) int { return trials }
