package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/weir/weir/savepoint"
)

// A script collects the changes of an edit, in the order of their flags.
type script struct {
	changes []change
	// operator is a flag of its own since names, keys and splits can hold any
	// character, so that none could separate them.
	operator string
	unused   bool // unused is set until a change follows that flag.
}

type change struct {
	flag  string // flag is the text that the user wrote.
	apply action
}

type action func(context.Context, *savepoint.Editor) error

func (s *script) declare(f *pflag.FlagSet) {
	whole := func(name, usage string, parse func(arg string) (action, error)) {
		f.Func(name, usage, func(arg string) error {
			apply, err := parse(arg)
			s.changes = append(s.changes, change{"--" + name + " " + arg, apply})
			return err
		})
	}
	within := func(name, usage string, parse func(operator, arg string) (action, error)) {
		whole(name, usage, func(arg string) (action, error) {
			s.unused = false
			if s.operator == "" {
				return nil, errors.New("an --operator must come before it")
			}
			return parse(s.operator, arg)
		})
	}
	whole("drop-operator", "drop the operator with this `NAME`, and all its state", dropOperator)
	whole("rename-operator", "rename an operator: `OLD=NEW`", renameOperator)
	whole("put", "put the entries in a dump's `FILE`, or - for standard input", put)
	f.BoolFunc("reset-watermarks", "unset all watermarks, so that even a finished job runs again", s.resetWatermarks)
	f.Func("operator", "the `NAME` of the operator for the changes that follow", func(name string) error {
		err := s.checkOperatorUsed()
		s.operator, s.unused = name, true
		return err
	})
	within("drop-state", "drop the operator's state with this `NAME`", dropState)
	within("rename-state", "rename a state of the operator: `OLD=NEW`", renameState)
	within("delete-key", "delete all that the operator has for a `KEY`, written as for dump", deleteKey)
	within("set-watermark", "set the operator's watermark to an RFC 3339 `TIME`, or none", setWatermark)
	within("set-position", "have the operator read a split from a position: `SPLIT=JSON`", setPosition)
}

func (s *script) checkOperatorUsed() error {
	if s.unused {
		return fmt.Errorf("--operator %s is followed by no change to that operator", s.operator)
	}
	return nil
}

func (s *script) resetWatermarks(arg string) error {
	on, err := strconv.ParseBool(arg)
	if on {
		s.changes = append(s.changes, change{"--reset-watermarks", func(_ context.Context, e *savepoint.Editor) error {
			return e.SetWatermark("", time.Time{})
		}})
	}
	return err
}

func dropOperator(name string) (action, error) {
	return func(ctx context.Context, e *savepoint.Editor) error { return e.Drop(ctx, name, "") }, nil
}

func dropState(operator, name string) (action, error) {
	if name == "" { // The editor would take that to mean the whole operator.
		return nil, errors.New("the name is empty")
	}
	return func(ctx context.Context, e *savepoint.Editor) error { return e.Drop(ctx, operator, name) }, nil
}

func renameOperator(arg string) (action, error) {
	old, name, err := parseRename(arg)
	return func(_ context.Context, e *savepoint.Editor) error { return e.Rename(old, "", name) }, err
}

func renameState(operator, arg string) (action, error) {
	old, name, err := parseRename(arg)
	return func(_ context.Context, e *savepoint.Editor) error { return e.Rename(operator, old, name) }, err
}

// parseRename cuts at the last "=", so that any stored name can be given.
func parseRename(arg string) (old, name string, err error) {
	i := strings.LastIndexByte(arg, '=')
	if i <= 0 || i == len(arg)-1 {
		return "", "", errors.New("it must be OLD=NEW")
	}
	return arg[:i], arg[i+1:], nil
}

func deleteKey(operator, key string) (action, error) {
	return func(ctx context.Context, e *savepoint.Editor) error {
		found, err := e.DeleteKey(ctx, operator, key)
		if err == nil && !found {
			return fmt.Errorf("operator %q has no such key", operator)
		}
		return err
	}, nil
}

func setWatermark(operator, arg string) (action, error) {
	t, err := time.Parse(time.RFC3339, arg)
	if err != nil && arg != "none" {
		return nil, errors.New("it must be a time such as 2025-03-04T12:00:00Z, or none")
	}
	return func(_ context.Context, e *savepoint.Editor) error { return e.SetWatermark(operator, t) }, nil
}

func setPosition(operator, arg string) (action, error) {
	// Both sides may have a "=" of their own.
	for i := range len(arg) {
		if split, position := arg[:i], arg[i+1:]; arg[i] == '=' && json.Valid([]byte(position)) {
			return func(_ context.Context, e *savepoint.Editor) error {
				return e.SetPosition(operator, split, []byte(position))
			}, nil
		}
	}
	return nil, errors.New("it must be SPLIT=JSON, with a position as inspect shows it")
}

func put(path string) (action, error) {
	return func(ctx context.Context, e *savepoint.Editor) error {
		// Opening or reading a pipe can block for good, and an interrupt must not wait for it.
		r, w := io.Pipe()
		defer r.Close()
		defer context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })()
		go func() { w.CloseWithError(copyFile(w, path)) }()
		_, err := e.Load(ctx, r)
		return err
	}, nil
}

func copyFile(w io.Writer, path string) (err error) {
	f := os.Stdin
	if path != "-" {
		f, err = os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
	}
	_, err = io.Copy(w, f)
	return err
}
