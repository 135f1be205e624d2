package pebble_test

import (
	"testing"

	"github.com/weir/weir/statebackend/backendtest"
	"github.com/weir/weir/statebackend/pebble"
)

func TestContract(t *testing.T) { backendtest.Run(t, pebble.New()) }
