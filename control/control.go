// Package control serves a JSON API by which the weir command, or any program,
// watches a running job, reads its state, takes savepoints, rescales and cancels it.
// docs/control.md lists the routes. A job has no API unless it is given this.
package control

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/api"
	"github.com/weir/weir/internal/jsonform"
)

// maxBody bounds a request.
const maxBody = 4 << 10

// Handler returns the API of a job. Mount it under a prefix with
// [http.StripPrefix].
//
// With a token, every request must carry it as "Authorization: Bearer". Without
// one, only requests from this machine, to a loopback name, are answered; so
// behind a proxy on the same machine, set one. Requests that a browser makes for
// another site are always refused. Only the two probes are open to all.
func Handler(job *weir.Handle, token string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+api.StatusPath, func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, statusOf(job)) })
	mux.HandleFunc("GET "+api.CheckpointsPath, func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, checkpointsOf(job.Status().Checkpoints))
	})
	mux.Handle("POST "+api.SavepointsPath, post(func(w http.ResponseWriter, r *http.Request, body api.SavepointRequest) {
		take := job.Savepoint
		if body.Drain {
			take = job.Drain
		} else if body.Stop {
			take = job.StopWithSavepoint
		}
		path, err := take(r.Context())
		if err != nil {
			reply(w, codeOf(err), api.Outcome{Path: path, Error: err.Error()})
			return
		}
		reply(w, http.StatusOK, api.Outcome{Path: path})
	}))
	status := func(w http.ResponseWriter, err error) {
		if err != nil {
			refuse(w, codeOf(err), err.Error())
			return
		}
		reply(w, http.StatusOK, statusOf(job))
	}
	mux.Handle("POST "+api.CancelPath, post(func(w http.ResponseWriter, _ *http.Request, _ struct{}) { status(w, job.Stop()) }))
	mux.Handle("POST "+api.RescalePath, post(func(w http.ResponseWriter, r *http.Request, body api.RescaleRequest) {
		if body.Parallelism < 1 {
			refuse(w, http.StatusBadRequest, `"parallelism" must be at least 1`)
			return
		}
		status(w, job.Rescale(r.Context(), body.Parallelism))
	}))
	mux.Handle("POST "+api.QueryPath, post(func(w http.ResponseWriter, r *http.Request, body api.QueryRequest) {
		a, err := job.QueryJSON(r.Context(), body.Operator, body.State, body.Key)
		if err != nil {
			refuse(w, codeOf(err), err.Error())
			return
		}
		reply(w, http.StatusOK, api.Answer{Found: a.Found, Value: a.Value, AheadOf: idText(a.Checkpoint)})
	}))
	mux.Handle("GET "+api.PrometheusPath, metricsHandler(job))

	open := http.NewServeMux()
	open.Handle("GET "+api.HealthPath, probe(job, alive))
	open.Handle("GET "+api.ReadyPath, probe(job, ready))
	open.Handle("/", guard(mux, token))
	return open
}

// post reads a request's body, which may be empty.
func post[Body any](handle func(http.ResponseWriter, *http.Request, Body)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
		var body Body
		if err == nil && len(text) > 0 {
			body, err = jsonform.Decode[Body](text)
		}
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			refuse(w, http.StatusRequestEntityTooLarge, "a request may have 4 KiB")
		} else if err != nil {
			refuse(w, http.StatusBadRequest, err.Error())
		} else {
			handle(w, r, body)
		}
	}
}

func codeOf(err error) int {
	if errors.Is(err, weir.ErrBadQuery) {
		return http.StatusBadRequest
	}
	if errors.Is(err, execution.ErrRefused) || errors.Is(err, execution.ErrEnded) {
		return http.StatusConflict
	}
	return http.StatusInternalServerError
}

func refuse(w http.ResponseWriter, code int, why string) { reply(w, code, api.Outcome{Error: why}) }

func reply[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the caller has gone
}
