//go:build !linux

package main

import "errors"

func dropFromPageCache(string) error {
	return errors.New("only Linux can drop files from its page cache")
}
