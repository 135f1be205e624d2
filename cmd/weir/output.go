package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

func jsonFlag(cmd *cobra.Command, to *bool) {
	cmd.Flags().BoolVar(to, "json", false, "print JSON, for scripts")
}

// show prints a value as JSON, or as the page that describe makes of it.
func show[T any](value T, asJSON bool, describe func(*page, T)) error {
	if asJSON {
		out := json.NewEncoder(os.Stdout)
		out.SetEscapeHTML(false)
		out.SetIndent("", "  ")
		return out.Encode(value)
	}
	var p page
	describe(&p, value)
	_, err := io.WriteString(os.Stdout, p.String())
	return err
}

// A page is text for people. Whatever its cells hold, they stay plain text.
type page struct{ rows strings.Builder }

// row adds a line. Its cells line up with those of its neighbours; a line of one
// cell, or none, ends the table.
func (p *page) row(cells ...string) {
	for i, cell := range cells {
		if i > 0 {
			p.rows.WriteByte('\t')
		}
		p.rows.WriteString(harmless(cell))
	}
	p.rows.WriteByte('\n')
}

// field adds a label and its value, if there is one.
func (p *page) field(label, value string) {
	if value != "" {
		p.row(label, value)
	}
}

func (p *page) String() string {
	var aligned, out strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, p.rows.String())
	_ = table.Flush() // Writing to a Builder does not fail.
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return out.String()
}

// harmless escapes what would break a line or steer a terminal.
func harmless(text string) string {
	var b strings.Builder
	for _, r := range text {
		if strconv.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// note tells the user something beside the command's output.
func note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, harmless(fmt.Sprintf(format, args...)))
}

func number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func entries(n int64) string {
	if n == 1 {
		return "1 entry"
	}
	return number(n) + " entries"
}
