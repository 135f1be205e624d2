package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"github.com/weir/weir/control"
	"github.com/weir/weir/internal/control/api"
	web "github.com/weir/weir/internal/control/page"
	"github.com/weir/weir/internal/control/serve"
	"github.com/weir/weir/savepoint"
)

func uiCommand() *cobra.Command {
	var address, token string
	cmd := &cobra.Command{
		Use:   "ui SAVEPOINT",
		Short: "Browse a savepoint in a web page",
		Long: "Serve a page with a savepoint's or a checkpoint's state sizes, schemas, largest keys\n" +
			"and source positions, where keys can be looked up. Print its URL, and run until\n" +
			"interrupted.",
		Example: "  weir ui savepoints/before-upgrade\n  weir ui state --listen 127.0.0.1:8082",
		Args:    cobra.ExactArgs(1),
		PreRunE: func(*cobra.Command, []string) error {
			token = cmp.Or(token, os.Getenv("WEIR_TOKEN"))
			return control.Options{Token: token}.Validate(address)
		},
		RunE: work(func(ctx context.Context, args []string) error {
			s, err := savepoint.Open(ctx, args[0], schemes()...)
			if err != nil {
				return err
			}
			// Listen first, so that an address in use is reported before all state has been read.
			listener, err := net.Listen("tcp", address)
			if err != nil {
				return err
			}
			defer listener.Close()
			p := newProgress()
			s.Progress = p.counting("reading")
			report, err := s.Inspect(ctx)
			p.clear()
			if err != nil {
				return err
			}
			s.Progress = nil
			if _, err := fmt.Printf("http://%v/\n", listener.Addr()); err != nil {
				return err
			}
			return serve.Until(ctx.Done(), listener, web.Savepoint(serve.Guard(savepointAPI(s, report), token)), slog.Default())
		}),
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:0", "serve at `ADDR`; port 0 picks one")
	cmd.Flags().StringVar(&token, "token", "", "the `SECRET` that the page asks for; WEIR_TOKEN keeps it out of the process list")
	return cmd
}

func savepointAPI(s *savepoint.Savepoint, report savepoint.Report) http.Handler {
	var reading sync.Mutex // A savepoint allows one reader at a time.
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+api.ReportPath, func(w http.ResponseWriter, _ *http.Request) { serve.Reply(w, http.StatusOK, report) })
	mux.Handle("POST "+api.LookupPath, serve.Post(func(w http.ResponseWriter, r *http.Request, body api.LookupRequest) {
		reading.Lock()
		found, err := lookUp(r.Context(), s, body)
		reading.Unlock()
		if err != nil {
			serve.Refuse(w, http.StatusUnprocessableEntity, err.Error())
			return
		}
		serve.Reply(w, http.StatusOK, found)
	}))
	return mux
}

func lookUp(ctx context.Context, s *savepoint.Savepoint, request api.LookupRequest) (api.Entries, error) {
	var dump head
	err := s.Dump(ctx, &dump, savepoint.Filter{Operator: request.Operator, Key: &request.Key})
	found := api.Entries{Entries: []json.RawMessage{}, Truncated: errors.Is(err, errEnough)}
	if err != nil && !found.Truncated {
		return found, err
	}
	for line := range bytes.Lines(dump) {
		if entry, whole := bytes.CutSuffix(line, []byte("\n")); whole {
			found.Entries = append(found.Entries, entry)
		}
	}
	return found, nil
}

// A head keeps the first maxLookup bytes of a dump, and then ends it.
type head []byte

const maxLookup = 256 << 10

var errEnough = errors.New("the answer is full")

func (h *head) Write(p []byte) (int, error) {
	n := min(len(p), maxLookup-len(*h))
	*h = append(*h, p[:n]...)
	if n < len(p) {
		return n, errEnough
	}
	return n, nil
}
