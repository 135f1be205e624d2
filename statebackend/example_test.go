package statebackend_test

import (
	"fmt"
	"log"
	"log/slog"

	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/memory"
)

// The engine uses a store like this. A job only names the backend, in weir.Config.Backend.
func ExampleStore() {
	store, err := memory.New().Open(statebackend.Options{Logger: slog.Default()})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()

	err = store.Write([]statebackend.Entry{
		{Key: []byte("c"), Value: []byte("3")},
		{Key: []byte("b"), Value: []byte("2")},
		{Key: []byte("a"), Value: []byte("1")},
		{Key: []byte("b"), Delete: true},
	})
	if err != nil {
		log.Panic(err)
	}
	err = store.Scan([]byte("a"), []byte("z"), func(key, value []byte) bool {
		fmt.Printf("%s=%s\n", key, value)
		return true
	})
	if err != nil {
		log.Panic(err)
	}
	// Output:
	// a=1
	// c=3
}
