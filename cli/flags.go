package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// newFlagSet returns a set whose help keeps the order of declaration.
func newFlagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	return flags
}

// addFlags adds sets of flags to cmd. It reports a name that is already taken, whereas
// pflag's AddFlagSet would drop that flag in silence.
func addFlags(cmd *cobra.Command, sets ...*pflag.FlagSet) (err error) {
	cmd.Flags().SortFlags = false
	for _, set := range sets {
		set.VisitAll(func(f *pflag.Flag) {
			if cmd.Flags().Lookup(f.Name) != nil {
				err = fmt.Errorf("the job declares --%s, which is a flag of %q already", f.Name, cmd.Name())
				return
			}
			cmd.Flags().AddFlag(f)
		})
	}
	return err
}

func variable(flag string) string {
	return "WEIR_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(flag))
}

// readEnvironment sets the flags that the command line left out. An empty
// variable counts as unset, since that is what templates make of a missing one.
func readEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		value := os.Getenv(variable(f.Name))
		if f.Changed || value == "" || f.Name == "help" {
			return
		}
		if err := flags.Set(f.Name, value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", variable(f.Name), err))
		}
	})
	return errors.Join(errs...)
}

func checkRequired(cmd *cobra.Command, names []string) error {
	var missing []string
	for _, name := range names {
		// An empty value is most often a shell variable that was not set.
		if f := cmd.Flags().Lookup(name); !f.Changed || f.Value.Type() == "string" && f.Value.String() == "" {
			missing = append(missing, "--"+name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("missing %s\nsee '%s --help'", strings.Join(missing, ", "), cmd.CommandPath())
	}
	return nil
}

// parsed is a flag that is checked as it is set, so that an error can name the
// flag or the variable that the value came from.
type parsed[T any] struct {
	to         *T
	parse      func(string) (T, error)
	kind, text string
}

func (p *parsed[T]) Type() string   { return p.kind }
func (p *parsed[T]) String() string { return p.text }

func (p *parsed[T]) Set(text string) error {
	v, err := p.parse(text)
	if err == nil {
		*p.to, p.text = v, text
	}
	return err
}

// oneOf returns a flag that takes one of the names. Its default is *to.
func oneOf(to *string, names ...string) pflag.Value {
	return &parsed[string]{to: to, kind: strings.Join(names, "|"), text: *to, parse: func(s string) (string, error) {
		if !slices.Contains(names, s) {
			return "", fmt.Errorf("it must be one of %s", strings.Join(names, ", "))
		}
		return s, nil
	}}
}

// parameters is a flag that adds to a map. pflag's own would split a value at its commas.
type parameters struct{ to *map[string]string }

func (parameters) Type() string   { return "NAME=VALUE" }
func (parameters) String() string { return "" } // The program's defaults may be secret.

func (p parameters) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok || name == "" {
		return errors.New("it must be NAME=VALUE")
	}
	all := map[string]string{}
	maps.Copy(all, *p.to)
	all[name], *p.to = value, all
	return nil
}
