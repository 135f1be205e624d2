// Orders is an HTTP service with a job inside, which joins orders with their
// payments. It shows an inbox, an interval join and a callback sink.
//
//	go run ./examples/orders -state state
//	curl localhost:8080/orders -d '{"id":"o1","item":"kettle"}'
//	curl localhost:8080/payments -d '{"order":"o1","cents":2500}'
//
// A request is answered once a checkpoint covers it, so what was accepted
// survives a crash. Each paid order is printed.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
)

// patience is how long an order waits for its payment, or the reverse.
const patience = time.Hour

type order struct {
	ID   string `json:"id"`
	Item string `json:"item"`
}

type payment struct {
	Order string `json:"order"`
	Cents int64  `json:"cents"`
}

type sale struct {
	order
	Cents int64 `json:"cents"`
}

// newService returns the job, and the handler that feeds it.
func newService(stateDir string, ship func(sale) error) (*weir.Job, http.Handler) {
	job := weir.NewJob("orders", weir.Config{
		CheckpointDir: stateDir,
		Checkpoints:   checkpoint.Config{Interval: 100 * time.Millisecond},
		Time:          weir.IngestionTime,
	})
	orders := weir.NewInbox[order](job, "orders")
	payments := weir.NewInbox[payment](job, "payments")
	sales := weir.IntervalJoin(
		weir.KeyBy(orders.Stream(), func(o order) string { return o.ID }),
		weir.KeyBy(payments.Stream(), func(p payment) string { return p.Order }),
		"match", -patience, patience,
		func(o order, p payment) sale { return sale{o, p.Cents} },
	)
	// A real service would store the id with the sales, and skip one that it knows.
	weir.To(sales, "ship", weir.CommitFunc(func(_ context.Context, _ weir.TxnID, batch []sale) (err error) {
		for _, s := range batch {
			err = errors.Join(err, ship(s))
		}
		return err
	}))

	mux := http.NewServeMux()
	mux.Handle("POST /orders", accept(orders, func(o order) string { return o.ID }))
	mux.Handle("POST /payments", accept(payments, func(p payment) string { return p.Order }))
	return job, mux
}

func accept[T any](inbox *weir.Inbox[T], orderID func(T) string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var v T
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 64<<10)).Decode(&v); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		} else if orderID(v) == "" {
			http.Error(w, "the order's id is missing", http.StatusBadRequest)
			return
		}
		receipt, err := inbox.Push(r.Context(), v)
		if err == nil {
			err = receipt.Wait(r.Context())
		}
		if err != nil {
			http.Error(w, "the request may not have been stored", http.StatusServiceUnavailable)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	}
}

func serve(addr, stateDir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	out := json.NewEncoder(os.Stdout)
	job, handler := newService(stateDir, func(s sale) error { return out.Encode(s) })
	running, err := job.Start(ctx)
	if err != nil {
		return err
	}
	server := &http.Server{Addr: addr, Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	served := make(chan error, 1)
	go func() { served <- server.ListenAndServe() }()
	select {
	case err := <-served:
		return errors.Join(err, running.Stop())
	case <-running.Done():
		return errors.Join(running.Wait(), server.Shutdown(context.Background()))
	}
}

func main() {
	addr := flag.String("listen", "127.0.0.1:8080", "address to serve on")
	stateDir := flag.String("state", "state", "checkpoint folder")
	flag.Parse()
	if err := serve(*addr, *stateDir); err != nil {
		log.Fatal(err)
	}
}
